"""A Go project's modules on disk, and the build tags that it is checked with."""

import functools
import json
import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from lspfleet.base.tolerance import tolerating
from lspfleet.config.ecosystem import Ecosystem, ServerSetup
from lspfleet.config.project import user_config
from lspfleet.files import checkouts, manifests
from lspfleet.files.paths import exists, folder_and_parents

_ASKED = ("GOFLAGS", "GOMODCACHE")
_DIRECTIVE = re.compile(r"^[ \t]*(\w+)[ \t]*(?:\(([^)]*)\)|(.*))", re.MULTILINE)
_WORD = re.compile(r'"([^"]*)"|`([^`]*)`|(\S+)')


class GoManifest(NamedTuple):
    """A go.mod or a go.work."""

    module: str
    # By module: its version, and the words that stand for it.
    required: dict[str, str]
    replaced: dict[str, list[str]]
    members: list[str]
    # The required modules that its own code does not import.
    indirect: set[str]


def manifest(path: str) -> GoManifest:
    return manifests.parsed(path, _parse) or _parse("")


def _parse(text: str) -> GoManifest:
    lines: dict[str, list[list[str]]] = {"module": [], "require": [], "replace": [], "use": []}
    for verb, block, single in _DIRECTIVE.findall(re.sub(r"(?m)(?:^|\s)//.*", "", text)):
        split = (list(map("".join, _WORD.findall(line))) for line in (block or single).splitlines())
        lines.setdefault(verb, []).extend(filter(None, split))
    return GoManifest(
        next((words[0] for words in lines["module"]), ""),
        {words[0]: words[-1] for words in lines["require"]},
        {words[0]: words[words.index("=>") + 1 :] for words in lines["replace"] if "=>" in words[:-1]},
        [words[0] for words in lines["use"]],
        set(re.findall(r"(\S+)[ \t]+v\S+[ \t]*//[ \t]*indirect", text)),
    )


def module_of(path: str) -> tuple[str, GoManifest]:
    """The folder and the go.mod of the module that has this file."""
    folders = folder_and_parents(os.path.dirname(path))
    folder = next((each for each in folders if exists(f"{each}/go.mod")), folders[0])
    return folder, manifest(f"{folder}/go.mod")


class DownloadedModules:
    """Which of the required modules go has on this machine."""

    def __init__(self, folders: list[str], env: Mapping[str, str]) -> None:
        """The modules in these `folders` need no download."""
        self._store = f"{env.get('GOMODCACHE')}/cache/download"
        self._folders = folders

    def missing(self, folder: str) -> dict[str, str]:
        """Of those that this folder's go.mod requires, each with the path that its arrival makes."""
        own = manifest(f"{folder}/go.mod")
        local = {manifest(f"{e}/go.mod").module for e in self._folders}
        is_vendored = exists(f"{folder}/vendor/modules.txt")
        records = {}
        for module, version in own.required.items():
            words = own.replaced.get(module, [module, version])
            name = re.sub("[A-Z]", lambda found: f"!{found[0].lower()}", "/@v/".join(words))
            if len(words) > 1 and module not in local:
                records[module] = (
                    f"{folder}/vendor/{module}" if is_vendored else f"{self._store}/{name}.ziphash"
                )
        return {module: record for module, record in records.items() if not exists(record)}

    def awaited(self) -> list[str]:
        return [record for folder in self._folders for record in self.missing(folder).values()]


class GoEcosystem(Ecosystem):
    """Finds the modules that a Go project uses, and the flags that it is checked with."""

    manifest_names = ("go.mod", "go.work")

    @classmethod
    def uses(cls, folder: str) -> list[str]:
        paths = []
        for each in (manifest(f"{folder}/{name}") for name in cls.manifest_names):
            # Only a folder stands without a version.
            paths += [*each.members, *(words[0] for words in each.replaced.values() if len(words) == 1)]
        return [os.path.realpath(os.path.join(folder, path)) for path in paths]

    def sources_used(self, members: list[str]) -> list[str]:
        return super().sources_used(members) + self._modules()

    def setup(self, server: str) -> ServerSetup:
        root = self.project.root
        tags = self.around.choices.build_tags
        work = self._work_file()
        outside = [each for each in self._modules() if not checkouts.is_within(each, root)]
        flags = self._go_settings.get("GOFLAGS", "").split()
        # With this flag, listing the packages may rewrite go.mod and go.sum.
        harmless = [each for each in flags if each.lstrip("-") != "mod=mod"]
        env = dict(self._go_settings)
        if harmless != flags:
            env["GOFLAGS"] = " ".join([*harmless, "-mod=readonly"])
        return ServerSetup(
            env=env | ({"GOWORK": "off"} if self._is_another_checkouts(work) else {}),
            options={"buildFlags": [f"-tags={','.join(tags)}"]} if tags else {},
            followed=[f"{each}/go.mod" for each in outside] + ([work] if work and outside else []),
            neighbours=outside,
        )

    @functools.cached_property
    def _go_settings(self) -> dict[str, str]:
        """As go itself has them, which is also from `go env -w`. They are the same for all projects."""
        env = self.around.env
        files = [env.get("GOENV") or f"{user_config(env)}/go/env"]
        command = ["go", "env", "-json", *_ASKED]
        variables = self.project.language.variables
        said = self.around.tools.ask(
            command, "/", inputs=files, variables=variables, env={"GOTOOLCHAIN": "local"}
        )
        with tolerating(ValueError):
            return dict(json.loads(said or ""))
        home = env.get("GOPATH", "").split(os.pathsep)[0] or f"{env.get('HOME')}/go"
        return {"GOMODCACHE": f"{home}/pkg/mod"} | {name: env[name] for name in _ASKED if name in env}

    def _modules(self) -> list[str]:
        folders = [self.project.root]
        work = self._work_file()
        if work and not self._is_another_checkouts(work):
            folders.append(os.path.dirname(work))
        return list(dict.fromkeys(used for folder in folders for used in self.all_uses(folder)))

    def _work_file(self) -> str | None:
        if named := self.around.env.get("GOWORK"):
            return named if os.path.isabs(named) else None
        return next(
            filter(exists, (f"{each}/go.work" for each in folder_and_parents(self.project.root))), None
        )

    def _is_another_checkouts(self, work: str | None) -> bool:
        """Go also finds the go.work of a main checkout that holds this worktree, which names its modules."""
        top = self.project.work_tree
        main_project = self.project.in_main_checkout
        if not (work and top and main_project) or checkouts.is_within(work, top):
            return False
        return self.project.root not in self.uses(os.path.dirname(work))
