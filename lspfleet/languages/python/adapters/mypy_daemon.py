"""mypy's daemon as a language server that can be shown text which is not on disk.

The project's own mypy runs it, so it uses nothing of lspfleet, and needs only Python 3.8 and mypy 1.0.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import io
import json
import os
import queue
import re
import sys
import threading
import traceback
from collections.abc import Collection
from pathlib import Path
from typing import IO, Any, Dict, List  # noqa: UP035
from urllib.parse import unquote, urlparse

import mypy.main
import mypy.modulefinder
import mypy.version
from mypy.dmypy_server import Server
from mypy.find_sources import InvalidSourceList, create_source_list
from mypy.fscache import FileSystemCache
from mypy.modulefinder import BuildSource
from mypy.util import module_prefix

_FLAGS = ["--show-column-numbers", "--show-error-end", "--show-error-codes", "--show-absolute-path"]
_FLAGS += ["--no-pretty", "--no-color-output", "--no-error-summary", "--hide-error-context"]
_MESSAGE = re.compile(r"(.+?):(?:(\d+):)?(?:(\d+):)?(?:(\d+):(\d+):)? (error|note): (.*?)(?:  \[([\w-]+)\])?")
_ANYTHING = b"from typing import Any\ndef __getattr__(name: str) -> Any: ...\n"
_SEARCH_DIRS = mypy.modulefinder.get_search_dirs
_RUN_IN = "--run-in="
_MOST_BLOCKERS = 20
_CLASS_INDENT = 4
_WHOLE_MODULE_CODES = ("unused-ignore", "ignore-without-code", "used-before-def", "possibly-undefined")
_REPROCESSED = re.compile(r"fine-grained: process: (\S+)")
_REQUEST_CANCELLED = -32800
_REQUEST_FAILED = -32803
_METHOD_NOT_FOUND = -32601


# By path, in LSP's form.
Findings = Dict[str, List[Any]]  # noqa: UP006


class MypyFailure(Exception):
    """mypy's own words for why it checked nothing."""


class OverlayFileSystem(FileSystemCache):
    """The disk, with other content for some files."""

    def __init__(self) -> None:
        super().__init__()
        self.shown: dict[str, bytes] = {}
        # What each file last held that mypy could parse.
        self.last_read: dict[str, bytes] = {}

    def stat_or_none(self, path: str) -> os.stat_result | None:
        """The daemon compares whole seconds, so it would miss a quick edit that keeps the size.

        Needed by mypy 2.5.0.
        """
        found = super().stat_or_none(path)
        return found and self._with_own_time(path, found)

    def stat(self, path: str) -> os.stat_result:
        """Needed by mypy 1.0.0, which has this in place of the above."""
        return self._with_own_time(path, super().stat(path))  # type: ignore[misc]

    def _with_own_time(self, path: str, found: os.stat_result) -> os.stat_result:
        if not path.endswith((".py", ".pyi")):
            return found
        content = self.shown.get(os.path.abspath(path))
        moment = found.st_ctime_ns if content is None else hash(content)
        return os.stat_result((*found[:8], moment % 2**52, found[9]))

    def exists(self, path: str, real_only: bool = False) -> bool:
        """mypy's native parser reads a file that is real from the disk by itself.

        Needed by mypy 2.5.0.
        """
        return not (real_only and os.path.abspath(path) in self.shown) and super().exists(path)

    def read(self, path: str) -> bytes:
        content = self.shown.get(os.path.abspath(path))
        return super().read(path) if content is None else content

    def hash_digest(self, path: str) -> str:
        return hashlib.sha256(self.read(path)).hexdigest()


class WholeModuleErrors:
    """The errors that the daemon finds only when it checks a module whole, and forgets at the next change.

    Needed by mypy 2.5.0.
    """

    def __init__(self) -> None:
        # By module, the hash of its text, and those of its errors.
        self._known: dict[str, tuple[str, list[Any]]] = {}
        self._log = io.StringIO()

    def complete(self, manager: Any, found: Findings, covered: Collection[str]) -> Findings:
        """`found` is what the daemon has just said."""
        states = {name: each for name, each in manager.graph.items() if _absolute(each.path) in covered}
        # Only its log says which functions a change has reached.
        reached = {module_prefix(manager.graph, each) for each in _REPROCESSED.findall(self._log.getvalue())}
        edited = {
            name
            for name, each in states.items()
            if name not in self._known or self._known[name][0] != each.source_hash
        }
        is_first = manager.manager.stderr is not self._log
        fresh = edited if is_first else edited.intersection(manager.updated_modules[-1:]) - reached
        doubtful = {name for name, each in states.items() if name in reached and _has_watched_ignores(each)}
        for name in edited | doubtful:
            said = found if name in fresh else _checked_whole(manager, name)
            errors = said.get(_absolute(states[name].path), [])
            self._known[name] = states[name].source_hash, list(filter(_needs_whole_module, errors))
        self._known = {name: self._known[name] for name in states}
        self._log = manager.manager.stderr = io.StringIO()
        manager.manager.options.verbosity = 1
        whole = {path: [e for e in found.get(path, []) if not _needs_whole_module(e)] for path in covered}
        for name, each in states.items():
            whole[_absolute(each.path)] += self._known[name][1]
        return whole


def _needs_whole_module(error: Any) -> bool:
    return error["code"] in _WHOLE_MODULE_CODES


def _may_be_partial(error: Any) -> bool:
    """The daemon never completes a module's or a class's variable from a function, although mypy may."""
    is_outside_functions = error["range"]["start"]["character"] <= _CLASS_INDENT
    is_unknown = error["code"] == "var-annotated" and is_outside_functions
    return bool(is_unknown or error["message"].endswith('variable has type "None")'))


def _has_watched_ignores(state: Any) -> bool:
    enabled = {each.code for each in state.options.enabled_error_codes}
    is_watched = state.options.warn_unused_ignores or "unused-ignore" in enabled
    return bool(is_watched and state.tree and state.tree.ignored_lines)


def _checked_whole(manager: Any, module: str) -> Findings:
    """The daemon would also check every function with an error again, which takes most of the time."""
    kept = manager.previous_targets_with_errors, manager.previous_messages
    manager.previous_targets_with_errors = set()
    messages = manager.update([(module, manager.graph[module].path)], [], True)
    manager.previous_targets_with_errors, manager.previous_messages = kept
    manager.flush_cache()
    return _parsed("\n".join(messages))


class MypyProject:
    """One project in mypy's daemon, kept in step with the disk and the open texts."""

    def __init__(self, flags: list[str]) -> None:
        """It starts in the root, and goes to the config's folder, from which the paths in that are meant."""
        self._root = os.getcwd()
        self._files = OverlayFileSystem()
        self._flags = [each for each in flags if not each.startswith(_RUN_IN)]
        for each in set(flags).difference(self._flags):
            os.chdir(each[len(_RUN_IN) :])
        self._daemon: Server | None = None
        self._sources: list[BuildSource] | None = None
        self._findings: Findings | MypyFailure | None = None
        self._open: dict[str, bytes] = {}
        self._follows_silently = False
        self._infers_across_scopes = False
        self._modules: set[str] = set()
        self._whole_modules = WholeModuleErrors()

    def show(self, path: str, text: str | None) -> None:
        """Opening or closing a file that is as on disk changes nothing."""
        before = self._open.pop(path, _on_disk(path))
        if text is not None:
            self._open[path] = text.encode(errors="replace")
        if before != self._open.get(path, _on_disk(path)):
            self._findings = None

    def disk_changed(self, *, has_other_files: bool) -> None:
        self._findings = None
        if has_other_files:
            self._sources = None

    def findings(self) -> Findings:
        """By path, for every file that mypy covers."""
        if self._findings is None:
            try:
                self._findings = self._check_or_start_over()
            except MypyFailure as failure:
                self._findings = failure
        if isinstance(self._findings, MypyFailure):
            raise self._findings
        return self._findings

    def _configured(self) -> list[BuildSource]:
        said = io.StringIO()
        try:
            sources, options = mypy.main.process_options(
                self._flags + _FLAGS, said, said, require_targets=False, server_options=True
            )
        except SystemExit:
            raise MypyFailure(said.getvalue()) from None
        # mypy goes on with its defaults.
        if re.search(r"^\S+\.(?:toml|ini|cfg): (?!\[)", said.getvalue(), re.MULTILINE):
            raise MypyFailure(said.getvalue())
        if self._daemon is None:
            # The daemon refuses to follow imports silently, so that is done here.
            self._follows_silently = options.follow_imports == "silent"
            options.follow_imports = "normal" if self._follows_silently else options.follow_imports
            self._infers_across_scopes = not options.local_partial_types
            self._daemon = Server(options, os.path.join(os.devnull, "status"))
            self._daemon.fscache = self._files
        try:
            found = sources or create_source_list([self._root], options, allow_empty_dir=True)
        except InvalidSourceList as error:
            raise MypyFailure(str(error)) from None
        _take_for_source(found, self._daemon.options)
        return _with_distinct_names(found)

    def _check_or_start_over(self) -> Findings:
        """Updates have faults that a first check has not, and a restart would only repeat the update."""
        is_warm = bool(self._daemon and self._daemon.fine_grained_manager)
        try:
            return self._check()
        except MypyFailure:
            raise
        except (Exception, SystemExit):  # mypy exits on an internal error
            if not is_warm:
                raise
            traceback.print_exc()
        return self._check_anew()

    def _check_anew(self) -> Findings:
        self._daemon = None
        self._sources = None
        self._whole_modules = WholeModuleErrors()
        self._modules = set()
        self._files.flush()
        return self._check()

    def _check(self) -> Findings:
        """One file that does not parse stops mypy. It is then shown what the file held before."""
        if self._sources is None:
            self._sources = self._configured()
        assert self._daemon
        self._files.shown = dict(self._open)
        blockers: Findings = {}
        for _ in range(_MOST_BLOCKERS):
            result = self._daemon.check(_with_packages(self._sources, self._daemon), False, False, 80)
            found = _parsed(result["out"] + result["err"])
            manager = self._daemon.fine_grained_manager
            if manager and not manager.blocking_error:
                break
            if not (broken := {path for path in found if path.endswith((".py", ".pyi"))}):
                raise MypyFailure(result["out"] + result["err"])
            for path in broken:
                # Text that is not on disk is an earlier one, so a later one must not stand in for it.
                is_on_disk = self._open.get(path) in (None, _on_disk(path))
                earlier = self._files.last_read.get(path) if is_on_disk and path not in blockers else None
                self._files.shown[path] = _ANYTHING if earlier is None else earlier
                blockers.setdefault(path, found[path])
        else:
            raise MypyFailure(f"over {_MOST_BLOCKERS} files cannot be parsed")
        self._files.last_read.update(
            (path, each) for path, each in self._open.items() if path not in blockers
        )
        named = [each.path for each in self._sources]
        followed = [] if self._follows_silently else [each.path for each in manager.graph.values()]
        inside = os.path.join(self._root, "")
        # A namespace package has its folder for a path.
        paths = (_absolute(each) for each in [*named, *followed] if each and not self._files.isdir(each))
        covered = {each for each in paths if each.startswith(inside) and "/site-packages/" not in each}
        if self._has_lost_a_used_module(manager):
            return self._check_anew()
        found = self._whole_modules.complete(manager, found, covered)
        self._files.flush()
        if self._infers_across_scopes:
            found = {path: [e for e in own if not _may_be_partial(e)] for path, own in found.items()}
        return {path: blockers.get(path) or found[path] for path in sorted(covered)}

    def _has_lost_a_used_module(self, manager: Any) -> bool:
        """The daemon reports the failed import, but not all that follows from it. A new daemon does.

        Needed by mypy 1.19.1.
        """
        lost = self._modules.difference(manager.graph)
        self._modules = set(manager.graph)
        return any(lost.intersection(each.suppressed) for each in manager.graph.values())


def _with_distinct_names(sources: list[BuildSource]) -> list[BuildSource]:
    """Two scripts of one name stop mypy, although a project would check them apart.

    An import of that name then means the last one in the config's folder.
    """
    here = os.path.join(os.getcwd(), "")
    by_path = {_absolute(each.path): each for each in sources}
    ordered = [by_path[path] for path in sorted(by_path, key=lambda path: path.startswith(here))]
    imported = {each.module: each for each in ordered}
    for each in ordered:
        if imported[each.module] is not each:
            each.module += "_" + hashlib.sha256(os.fsencode(each.path or "")).hexdigest()[:8]
    return ordered


def _take_for_source(sources: list[BuildSource], options: Any) -> None:
    """Move the project's own folders from the environment's search path to mypy's.

    An editable install puts them there. The daemon then takes each module that it reads again for a
    library's, and drops its errors.
    Needed by mypy 1.16.1, 2.5.0.
    """
    folders, site_packages = _SEARCH_DIRS(options.python_executable)
    paths = [_absolute(each.path) for each in sources]
    own = [
        folder
        for folder in folders
        if folder not in site_packages and any(path.startswith(folder + os.sep) for path in paths)
    ]
    options.mypy_path = list(dict.fromkeys([*options.mypy_path, *own]))
    others = [folder for folder in folders if folder not in own]
    mypy.modulefinder.get_search_dirs = functools.lru_cache(lambda _: (others, site_packages))


def _with_packages(sources: list[BuildSource], daemon: Server) -> list[BuildSource]:
    """The daemon forgets a package that is no source when all its modules change, and later misses it.

    Needed by mypy 2.5.0.
    """
    if not (daemon.fine_grained_manager and daemon.following_imports()):
        return list(sources)
    graph = daemon.fine_grained_manager.graph
    packages = {name for each in graph.values() for name in each.ancestors or () if name in graph}
    paths = {name: graph[name].path for name in sorted(packages - {each.module for each in sources})}
    return sources + [
        BuildSource(path, name, followed=True) for name, path in paths.items() if os.path.exists(path or "")
    ]


def _absolute(path: str | None) -> str:
    return os.path.abspath(path) if path else ""


def _on_disk(path: str) -> bytes | None:
    return Path(path).read_bytes() if os.path.isfile(path) else None


def _parsed(output: str) -> Findings:
    """A note belongs to the error before it, if that is on its line."""
    found: Findings = {}
    last: Any = None
    for said in filter(None, map(_MESSAGE.fullmatch, output.splitlines())):
        path, line, column, end_line, end_column, severity, message, code = said.groups()
        start = {"line": max(int(line or 1) - 1, 0), "character": int(column or 1) - 1}
        end = {"line": int(end_line) - 1, "character": int(end_column)} if end_line else start
        span = {"start": start, "end": end}
        path = os.path.abspath(path)
        if severity == "error":
            last = {"range": span, "message": message, "code": code, "source": "mypy"}
            found.setdefault(path, []).append(last)
        elif last and (message.endswith("defined here") or _is_on_line(last, found.get(path), start["line"])):
            note = {"location": {"uri": Path(path).as_uri(), "range": span}, "message": message}
            last.setdefault("relatedInformation", []).append(note)
    return found


def _is_on_line(error: Any, errors_of_file: list[Any] | None, line: int) -> bool:
    return bool(errors_of_file and errors_of_file[-1] is error and error["range"]["start"]["line"] == line)


def _path(document: Any) -> str:
    return unquote(urlparse(document["uri"]).path, errors="surrogateescape")


def _hear(project: MypyProject, method: str, params: Any) -> None:
    if method == "textDocument/didOpen":
        project.show(_path(params["textDocument"]), params["textDocument"]["text"])
    elif method == "textDocument/didChange":
        project.show(_path(params["textDocument"]), params["contentChanges"][-1]["text"])
    elif method == "textDocument/didClose":
        project.show(_path(params["textDocument"]), None)
    elif method == "workspace/didChangeWatchedFiles":
        project.disk_changed(has_other_files=any(each["type"] != 2 for each in params["changes"]))
    elif method == "exit":
        os._exit(0)


def _answer(project: MypyProject, method: str, params: Any) -> Any:
    if method == "initialize":
        provider = {"interFileDependencies": True, "workspaceDiagnostics": False}
        offers = {"textDocumentSync": 1, "diagnosticProvider": provider, "positionEncoding": "utf-8"}
        return {
            "result": {
                "capabilities": offers,
                "serverInfo": {"name": "mypy", "version": mypy.version.__version__},
            }
        }
    if method == "shutdown":
        return {"result": None}
    if method not in ("textDocument/diagnostic", "lspfleet/findings"):
        return {"error": {"code": _METHOD_NOT_FOUND, "message": f"mypy does not handle {method}"}}
    try:
        findings = project.findings()
    except MypyFailure as failure:
        return {"error": {"code": _REQUEST_FAILED, "message": str(failure).strip()}}
    if method == "lspfleet/findings":
        return {"result": findings}
    return {"result": {"kind": "full", "items": findings.get(_path(params["textDocument"]), [])}}


def _receive(source: IO[bytes], inbox: queue.SimpleQueue[Any], cancelled: set[Any]) -> None:
    """It reads ahead while mypy works, so that no check is begun for a request that nobody waits for."""
    try:
        while headers := b"".join(iter(lambda: source.readline().strip(), b"")):
            message = json.loads(source.read(int(re.findall(rb"Length: *(\d+)", headers)[0])))
            if message.get("method") == "$/cancelRequest":
                cancelled.add(message["params"]["id"])
            inbox.put(message)
    finally:
        inbox.put(None)


def _serve(project: MypyProject, source: IO[bytes], sink: IO[bytes]) -> None:
    inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
    cancelled: set[Any] = set()
    threading.Thread(target=_receive, args=(source, inbox, cancelled), daemon=True).start()
    while message := inbox.get():
        if message.get("method") == "$/cancelRequest":
            cancelled.discard(message["params"]["id"])
        elif "id" not in message:
            _hear(project, message["method"], message.get("params"))
        elif "method" in message:
            answer = {"error": {"code": _REQUEST_CANCELLED, "message": "the request was cancelled"}}
            if message["id"] not in cancelled:
                answer = _answer(project, message["method"], message.get("params"))
            body = json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}).encode()
            sink.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
            sink.flush()


if __name__ == "__main__":
    sys.setrecursionlimit(2**14)  # as mypy's own command does
    with os.fdopen(os.dup(1), "wb") as replies, contextlib.redirect_stdout(sys.stderr):
        os.dup2(2, 1)  # a plugin may print
        _serve(MypyProject(sys.argv[1:]), sys.stdin.buffer, replies)
