"""One runner for each kind of step. `steps`, `repeat`, `call` and `approve` steer the run, so the engine has those."""

from typing import Any

from wf_defs.steps.base import StepRunner
from wf_resources.plugins import Registry

RUNNERS: Registry[type[StepRunner[Any]]] = Registry(
    "wf.steps",
    {
        "prompt": "wf_defs.steps.prompting.prompt:PromptRunner",
        "template": "wf_defs.steps.template:TemplateRunner",
        "python": "wf_defs.steps.functions.function:FunctionRunner",
        "run": "wf_defs.steps.commands.command:CommandRunner",
        "checkout": "wf_defs.steps.commands.git:CheckoutRunner",
        "push": "wf_defs.steps.commands.git:PushRunner",
        "read": "wf_defs.steps.data.read:ReadRunner",
        "write": "wf_defs.steps.data.write:WriteRunner",
        "match": "wf_defs.steps.data.match:MatchRunner",
        "score": "wf_defs.steps.data.score:ScoreRunner",
        "group": "wf_defs.steps.data.group:GroupRunner",
        "store": "wf_defs.steps.data.store:StoreRunner",
    },
)
