"""A chain of $STEPS nodes, with the SQLite checkpointer. Each adds 1."""

import os
import uuid
from typing import TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph


class State(TypedDict):
    total: int


def add_one(state: State):
    return {"total": state["total"] + 1}


builder = StateGraph(State).add_sequence([(f"step_{n}", add_one) for n in range(int(os.environ["STEPS"]))])
builder.add_edge(START, "step_0")
with SqliteSaver.from_conn_string("checkpoints.db") as saver:
    state = builder.compile(checkpointer=saver).invoke({"total": 0}, {"configurable": {"thread_id": str(uuid.uuid4())}})
print(f"total={state['total']}")
