"""The checks in the GitHub workflows that judge a push or a pull request."""

import itertools
import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from lspfleet.checks.commands import CommandFinder
from lspfleet.checks.tasks import ProjectFileReader, ProjectScript
from lspfleet.checks.tools import Check, CheckTool
from lspfleet.files.manifests import strings, within

_JUDGING_EVENTS = {"push", "pull_request", "pull_request_target", "merge_group", "workflow_call"}
_EXPRESSION = re.compile(r"\$\{\{\s*(.*?)\s*\}\}")
# After one of these, a job fails if an earlier step has changed a file.
_COUNTS_REWRITES = re.compile(r"git (?:--no-pager )?(?:diff|status)")
_MOST_VARIANTS = 20


def checks_in(
    top: str, tools: Mapping[str, CheckTool], finder: CommandFinder, reader: ProjectFileReader
) -> Iterator[Check]:
    folder = f"{top}/.github/workflows"
    for name in (each for each in reader.names_in(folder) if each.endswith((".yml", ".yaml"))):
        workflow = reader.field(f"{folder}/{name}", "", dict)
        for key, job in within(workflow, "jobs", dict).items() if _judges_changes(workflow) else ():
            is_for_another_system = re.search("windows|macos", str(within(job, "runs-on", str)))
            if isinstance(job, dict) and not (is_for_another_system or job.get("continue-on-error") is True):
                around = ProjectScript("", top, f"{folder}/{name}", str(key))
                scripts = list(_WorkflowJob(workflow, job, around, tools, reader).scripts())
                has_diff = any(_COUNTS_REWRITES.search(each.text) for each in scripts)
                yield from finder.checks_in(scripts, counts_rewrites=has_diff)


def _judges_changes(workflow: dict[Any, Any]) -> bool:
    events = workflow.get("on", workflow.get(True))  # to YAML 1.1, the word is a truth value
    named = set(events if isinstance(events, dict) else strings(events)) & _JUDGING_EVENTS
    push = within(events, "push", dict)
    is_for_releases = named == {"push"} and "tags" in push and "branches" not in push
    return bool(named) and not is_for_releases


class _WorkflowJob:
    """One job of a workflow."""

    def __init__(
        self,
        workflow: object,
        job: object,
        around: ProjectScript,
        tools: Mapping[str, CheckTool],
        reader: ProjectFileReader,
    ) -> None:
        self._levels = workflow, job
        self._around = around
        self._tools = tools
        self._reader = reader
        self._steps = within(job, "steps", list)
        self._matrix = within(job, "strategy.matrix", dict)

    def scripts(self) -> Iterator[ProjectScript]:
        top = self._around.folder
        for step in self._all_steps():
            env = {
                str(name): str(value).lower() if isinstance(value, bool) else str(value)
                for level in (*self._levels, step)
                for name, value in within(level, "env", dict).items()
                if isinstance(value, str | int | float)
            }
            folders = [within(level, "defaults.run.working-directory", str) for level in self._levels]
            folders = [*folders, within(step, "working-directory", str)] if "run" in step else [""]
            folder = within(step, "with.working-directory", str) or next(filter(None, reversed(folders)), ".")
            for place, text in self._variants(
                [folder, within(step, "run", str) or self._as_command(step)], env
            ):
                if text and "$" not in place:
                    yield self._around._replace(text=text, folder=os.path.normpath(f"{top}/{place}"), env=env)

    def _all_steps(self) -> Iterator[dict[str, Any]]:
        """With those of the repository's own actions."""
        for step in self._steps:
            steps = [step]
            if (action := within(step, "uses", str)).startswith("./"):
                files = (f"{self._around.folder}/{action}/action.{ending}" for ending in ("yml", "yaml"))
                steps = [each for file in files for each in self._reader.field(file, "runs.steps", list)]
            yield from (e for e in steps if isinstance(e, dict) and e.get("continue-on-error") is not True)

    def _as_command(self, step: dict[str, Any]) -> str:
        """For an action that runs a known tool."""
        action = within(step, "uses", str).partition("@")[0].lower()
        for name, tool in self._tools.items():
            if action in tool.actions:
                given = within(step, f"with.{tool.actions[action]}", str)
                if given.partition(" ")[0].isalpha() and " " in name:  # it has the subcommand too
                    return f"{name.split()[0]} {given}"
                return f"{name} {given}" if given or not tool.usual else tool.usual[-1].command
        return ""

    def _variants(self, texts: list[str], env: Mapping[str, str]) -> Iterator[list[str]]:
        """With each value of the matrix. Any other expression becomes a variable that is not known."""
        keys = sorted(
            {key for text in texts for key in _EXPRESSION.findall(text) if key.startswith("matrix.")}
        )
        known = {f"env.{name}": value for name, value in env.items()}
        for values in itertools.islice(itertools.product(*map(self._values, keys)), _MOST_VARIANTS):
            chosen = known | dict(zip(keys, values, strict=True))
            yield [_filled(text, chosen) for text in texts]

    def _values(self, key: str) -> list[str]:
        name, _, below = key.removeprefix("matrix.").partition(".")
        included = (
            each.get(name) for each in within(self._matrix, "include", list) if isinstance(each, dict)
        )
        values = (
            within(each, below, object) if below else each
            for each in (*within(self._matrix, name, list), *included)
        )
        return list(dict.fromkeys(str(e) for e in values if isinstance(e, str | int | float))) or ["$UNKNOWN"]


def _filled(text: str, values: Mapping[str, str]) -> str:
    return _EXPRESSION.sub(lambda found: values.get(found[1], "$UNKNOWN"), text)
