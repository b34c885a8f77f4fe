"""The runs of a backfill are processes that write to one table at the same time."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

from tests.sinks.test_write_table import Shop, shop  # noqa: F401

DAYS = 4


def fill(url, folder, day, start):
    own = Shop(url, folder)
    for count in (300, 200, 100):
        start.wait(60)
        own.write([{"day": day, "id": n} for n in range(count)], key=["day", "id"], prune={"day": day})


@pytest.mark.slow
def test_partitions_make_and_prune_one_table_together(shop):  # noqa: F811
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(DAYS, context) as pool:
        start = manager.Barrier(DAYS)
        fills = [pool.submit(fill, shop.url, shop.folder, day, start) for day in range(DAYS)]
        for each in fills:
            each.add_done_callback(lambda done: done.exception() and start.abort())
        assert [each.exception() for each in fills] == [None] * DAYS
    assert shop("select count(*) from t group by day") == [(100,)] * DAYS
