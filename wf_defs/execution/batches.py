"""A project's batches, outside any run: for `wf batches`, and for the sensor that goes on with a run."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence

from wf_defs.spec.project import Project
from wf_resources.errors import ProviderUnusable
from wf_resources.journal import Journal
from wf_resources.journal.batches import Batch
from wf_resources.providers import PROVIDERS
from wf_resources.providers.batches.courier import Courier
from wf_resources.providers.hosted.provider import HostedProvider

_PAUSE_S = 2


def followed(project: Project, journal: Journal, batches: Sequence[Batch]) -> list[Batch]:
    """Gives the batches as they stand now, and puts the results of those that have ended on record."""

    async def follow(batch: Batch) -> Batch:
        async with _courier(project, journal, batch) as courier:
            return await courier.follow(batch.id) or batch

    return [asyncio.run(follow(batch)) for batch in batches]


def cancel(project: Project, journal: Journal, batches: Sequence[Batch], tell: Callable[[str], None]) -> None:
    """Returns once they have ended, with what they had done on record."""

    async def end(batch: Batch) -> None:
        async with _courier(project, journal, batch) as courier:
            is_told = False
            while (now := await courier.follow(batch.id)) and now.state != "ended":
                if now.is_guess:
                    tell(
                        f"Batch {now.vendor_id} was found by its time and size, and may be another's. It is left alone."
                    )
                    return
                if now.vendor_id and not is_told:
                    await courier.cancel(now)
                    tell(f"Batch {now.vendor_id} is being canceled, which can take some minutes.")
                    is_told = True
                else:
                    await asyncio.sleep(_PAUSE_S)

    async def end_all() -> None:
        await asyncio.gather(*map(end, batches))

    asyncio.run(end_all())


@contextlib.asynccontextmanager
async def _courier(project: Project, journal: Journal, batch: Batch) -> AsyncIterator[Courier]:
    settings = project.config.providers.get(batch.provider)
    provider = settings and PROVIDERS[settings.type](batch.provider, settings, project.secrets(), project.root)
    if not isinstance(provider, HostedProvider) or provider.served_at() != batch.address:
        raise ProviderUnusable(
            f'Batch {batch.vendor_id} was sent to {batch.address} by provider "{batch.provider}", and wf.yaml no '
            "longer has that. Put it back, or give the batch up with `wf batches --forget`."
        )
    try:
        yield Courier(provider, journal.batches, journal.locks.is_held)
    finally:
        await provider.close()
