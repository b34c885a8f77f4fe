"""The tags that wf puts on Dagster's runs and ops, and the names that Dagster knows a project by."""

import keyword

from wf_defs.spec.pipeline import Pipeline, job_name
from wf_resources.values import digest, text_or_json

RUN = "wf/run"
STATUS = "wf/status"
PARTIAL = "wf/partial"
"""A preview, a trial with a limit, or a selection of steps."""
PROJECT = ".dagster/wf_project"
"""Hidden. Tells a project's runs from those of others that share the instance."""
COST = "wf/cost_usd"
TOKENS = "wf/tokens"
"""Both of the whole run so far."""
JOURNAL = ".dagster/wf_journal"
"""Hidden. Names the journal that a run of wf's own commands is about to enter."""
PARTITION = "dagster/partition"
PARTITION_SET = "dagster/partition_set"
RANGE_START = "dagster/asset_partition_range_start"
REPOSITORY = ".dagster/repository"
NODE = "wf/node"

LOCATION = "wf"
REPOSITORY_NAME = "__repository__"
MODULE = "wf_defs.definitions"
_RESERVED = {
    *("context", "conf", "config", "meta", "arg_dict", "dict", "input_arg_dict", "output_arg_dict"),
    *("int", "str", "float", "bool", "input", "output", "type"),
}


def of_pipeline(pipeline: Pipeline) -> dict[str, str]:
    return {name: text_or_json(each) for name, each in pipeline.tags.items()}


def dagster_name(name: str) -> str:
    """Dagster refuses Python's keywords, and a few words of its own. `import_` makes way for `import`."""
    if name.startswith("__ASSET_JOB"):
        return f"wf{name}"
    word = name.rstrip("_")
    return f"{name}_" if keyword.iskeyword(word) or word in _RESERVED else name


def answer_job(job: str) -> str:
    """The UI keeps what a link puts into a Launchpad, so answers have a job and a Launchpad of their own."""
    return f"{job}__answer"


def assets_op(pipeline: str) -> str:
    """The name of the op that makes a pipeline's assets."""
    return f"{dagster_name(job_name(pipeline))}__assets_{digest(pipeline)[:6]}"


def partition_set(job: str) -> str:
    return f"{job}_partition_set"


def dagster_run_of(leg_id: str) -> str:
    """A leg has the id of its Dagster run. Where the op of a pipeline's assets leads it, more follows a slash."""
    return leg_id.partition("/")[0]


def whole_run(job: str, status: str, dagster_run_id: str) -> tuple[str, str]:
    """The tag of a run that did all of this job's assets. It names the run too, since a re-execution inherits it."""
    return f".dagster/wf_ran_{job}", f"{status} in {dagster_run_id}"
