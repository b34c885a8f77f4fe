"""Any program as an agent: the prompt on stdin, the reply on stdout."""

from __future__ import annotations

from typing import TYPE_CHECKING

from wf_resources.agents.activity import Execution
from wf_resources.agents.base import AgentProvider, AgentSettings, Assignment, Launch
from wf_resources.values import estimate_tokens

if TYPE_CHECKING:
    from wf_resources.workspace.process import Process


class CommandProvider(AgentProvider[AgentSettings]):
    def launch(self, command: list[str], assignment: Assignment) -> Launch:
        stdin = f"{assignment.system}\n\n{assignment.prompt}" if assignment.system else assignment.prompt
        return Launch(command, stdin, {"WF_MODEL": assignment.model} if assignment.model else {})

    def read(self, process: Process) -> Execution:
        text = process.stdout.text()
        prompt = "" if process.status is None else process.command.stdin
        return Execution(text, estimate_tokens(prompt), estimate_tokens(text), is_cut=process.stdout.is_cut)
