"""A chain of $STEPS ops in one process. Each adds 1 and records a materialization."""

import os

import dagster as dg

STEPS = int(os.environ["STEPS"])


@dg.op
def add_one(context: dg.OpExecutionContext, number: int = 0) -> int:
    context.log_event(dg.AssetMaterialization(context.op.name, metadata={"total": number + 1}))
    if number + 1 == STEPS:
        context.log.info(f"total={STEPS}")
    return number + 1


@dg.job(executor_def=dg.in_process_executor)
def chain():
    number = add_one()
    for _ in range(STEPS - 1):
        number = add_one(number)
