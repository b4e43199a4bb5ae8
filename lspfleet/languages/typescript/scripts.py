"""Reading the scripts in package.json, as a package manager or a workspace's task runner would call them."""

import fnmatch
import os
import re
import shlex
from glob import escape, glob

from lspfleet.base.tolerance import tolerating
from lspfleet.checks.tasks import ProjectScript, TaskRunner, operands, value_of
from lspfleet.files.manifests import strings

_MANAGERS = ("npm", "pnpm", "yarn", "bun")
_FOLDER_OPTIONS = ("--prefix", "-C", "--dir", "--cwd")
_FILTER_OPTIONS = ("--filter", "-F", "--workspace", "--scope")
_WITH_A_VALUE = (*_FOLDER_OPTIONS, *_FILTER_OPTIONS, "--concurrency", "--max-parallel", "-n", "--names", "-c")
_EVERY_MEMBER = ("-r", "--recursive", "--workspaces", "-ws", "workspaces")
_VERBS = ("run", "run-script", "workspaces", "foreach", "recursive")
# A project runs its generators in these.
_AFTER_INSTALL = ("postinstall", "prepare")


class PackageScripts(TaskRunner):
    """Reads package.json."""

    def called_by(self, words: list[str], folder: str) -> list[ProjectScript] | None:
        program = os.path.basename(words[0])
        names = operands(words[1:], _WITH_A_VALUE)
        if program in _MANAGERS:
            return self._by_manager(words, folder)
        if program in ("run-s", "run-p", "npm-run-all", "npm-run-all2"):
            return [each for name in names for each in self._matching(name.partition(" ")[0], folder)]
        if program == "concurrently":
            return [each for command in names for each in self._concurrent(command, folder)]
        if program in ("turbo", "lerna", "nx"):
            tasks = [*names, *(value_of(("--target", "--targets", "-t"), words) or "").split(",")]
            members = self._members(folder, value_of(_FILTER_OPTIONS, words))
            found = [each for name in tasks for member in members for each in self.scripts(name, member)]
            return found + [each for name in tasks for each in self._root_task(name, folder)]
        return None

    def _by_manager(self, words: list[str], folder: str) -> list[ProjectScript] | None:
        folder = os.path.normpath(os.path.join(folder, value_of(_FOLDER_OPTIONS, words) or "."))
        names = [each for each in operands(words[1:], _WITH_A_VALUE) if each not in _VERBS]
        chosen = value_of(_FILTER_OPTIONS, words)
        if names[:1] == ["workspace"] and len(names) > 2:
            chosen, names = names[1], names[2:]
        if not names or names[0] in ("install", "ci", "i"):
            return [each for name in _AFTER_INSTALL for each in self.scripts(name, folder)]
        is_for_members = chosen or not set(_EVERY_MEMBER).isdisjoint(words)
        folders = self._members(folder, chosen) if is_for_members else [folder]
        given = [each for each in words[words.index(names[0]) + 1 :] if each not in ("--", *_EVERY_MEMBER)]
        if is_for_members and names[0] == "exec":
            return [ProjectScript(shlex.join(given), each, f"{each}/package.json") for each in folders]
        given = [] if is_for_members or "--if-present" in given else given
        if pattern := re.fullmatch("/(.+)/", names[0]):  # pnpm takes a regular expression
            with tolerating(re.error):
                matching = [name for name in self.names(folder) if re.search(pattern[1], name)]
                return [each for name in matching for each in self.scripts(name, folder)]
        scripts = [each for member in folders for each in self.scripts(names[0], member)]
        scripts = [
            each._replace(text=f"{each.text} {shlex.join(given)}") if each.place == names[0] else each
            for each in scripts
        ]
        return scripts or ([] if is_for_members else None)

    def _concurrent(self, command: str, folder: str) -> list[ProjectScript]:
        manager, _, name = command.partition(":")
        if manager in _MANAGERS:
            return self._matching(name, folder)
        return [ProjectScript(command, folder, f"{folder}/package.json")]

    def _matching(self, pattern: str, folder: str) -> list[ProjectScript]:
        names = fnmatch.filter(self.names(folder), pattern)
        return [each for name in names for each in self.scripts(name, folder)]

    def _root_task(self, name: str, folder: str) -> list[ProjectScript]:
        is_listed = f"//#{name}" in self._reader.field(f"{folder}/turbo.json", "tasks", dict)
        return self.scripts(name, folder) if is_listed else []

    def _members(self, folder: str, chosen: str | None) -> list[str]:
        manifest = f"{folder}/package.json"
        patterns = strings(
            self._reader.field(f"{folder}/pnpm-workspace.yaml", "packages", list)
            or self._reader.field(manifest, "workspaces", list)
            or self._reader.field(manifest, "workspaces.packages", list)
        )
        found = set[str]()
        for pattern in patterns:
            self._reader.exists(f"{folder}/{pattern.lstrip('!').partition('*')[0]}")
            # Deeper than this, a search would spend its time among installed packages.
            for shape in {pattern.lstrip("!").replace("**", each) for each in ("*", "*/*")}:
                files = glob(f"{escape(folder)}/{shape}/package.json")
                members = {os.path.normpath(os.path.dirname(e)) for e in files if "/node_modules/" not in e}
                found = found - members if pattern.startswith("!") else found | members
        return [
            each for each in sorted(found - {folder}) if not chosen or self._is_chosen(each, folder, chosen)
        ]

    def _is_chosen(self, member: str, folder: str, chosen: str) -> bool:
        name = self._reader.field(f"{member}/package.json", "name", str)
        spellings = name, name.rpartition("/")[2], f"./{os.path.relpath(member, folder)}"
        pattern = chosen.lstrip("!").removeprefix("...").removesuffix("...")
        return any(fnmatch.fnmatchcase(each, pattern) for each in spellings) != chosen.startswith("!")

    def names(self, folder: str) -> list[str]:
        return list(self._reader.field(f"{folder}/package.json", "scripts", dict))

    def scripts(self, name: str, folder: str) -> list[ProjectScript]:
        manifest = f"{folder}/package.json"
        texts = self._reader.field(manifest, "scripts", dict)
        names = (f"pre{name}", name, f"post{name}") if name in texts else ()
        return [
            ProjectScript(texts[each], folder, manifest, each)
            for each in names
            if isinstance(texts.get(each), str)
        ]
