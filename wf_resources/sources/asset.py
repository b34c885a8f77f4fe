"""`read: {asset: KEY}`: the value of a Dagster asset."""

from pathlib import Path

from pydantic import Field

from wf_resources.errors import StepError
from wf_resources.settings import Settings
from wf_resources.sources.base import Source, Written, holds_template
from wf_resources.values import Json


class AssetOptions(Settings):
    asset: str = Field(description="Another pipeline's step, as PIPELINE/STEP, or the key of an asset of your own.")


class AssetSource(Source[AssetOptions]):
    Options = AssetOptions

    def read(self) -> Json:
        if (load := self.reading.load_asset) is None:
            raise StepError("A worker cannot read an asset. Read it in a step of its own, outside the block.")
        return load(self.options.asset)

    @classmethod
    def problems(cls, options: Written, project: Path) -> list[str]:
        key = options.get("asset")
        if holds_template(key):
            return ["`asset` cannot be a template, since Dagster draws the lineage before any run."]
        if isinstance(key, str) and not all(key.split("/")):
            return [f'"{key}" is not the key of an asset. Write its parts with / between them, such as triage/label.']
        return []
