"""A chain of $STEPS ops in one process. Each adds 1 and records a materialization."""

import os

import dagster as dg


@dg.op
def add_one(context: dg.OpExecutionContext, number: int = 0) -> int:
    context.log_event(dg.AssetMaterialization(context.op.name, metadata={"total": number + 1}))
    print(f"total={number + 1}")
    return number + 1


@dg.job(executor_def=dg.in_process_executor)
def chain():
    number = add_one()
    for _ in range(int(os.environ["STEPS"]) - 1):
        number = add_one(number)
