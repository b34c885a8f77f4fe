"""The tickets job as Dagster assets around the tuned loop, in one process."""

import dagster as dg
from files import read_tickets, write_results
from tuned_loop import connect, label_all, summarise


@dg.asset
def tickets():
    return read_tickets()


@dg.asset
async def labelled(tickets):
    async with connect() as client:
        return await label_all(client, tickets)


@dg.asset
async def summary(labelled):
    async with connect() as client:
        write_results(labelled, await summarise(client, labelled))


defs = dg.Definitions(assets=[tickets, labelled, summary], executor=dg.in_process_executor)
