"""Compile commands for a project that has no database, from what its build files say. None of them is run."""

import os
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from lspfleet.base.tolerance import tolerating
from lspfleet.files.ignores import source_files
from lspfleet.files.paths import exists, text_or_empty
from lspfleet.languages.c.compile_database import CompileCommand, absolute

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")
NAMES = (
    *MAKEFILES,
    *("CMakeLists.txt", "meson.build", "configure.ac", "configure", "SConstruct"),
    *("MODULE.bazel", "WORKSPACE", "xmake.lua", "platformio.ini", "binding.gyp"),
)
_UNITS = (".c", ".cc", ".cpp", ".cxx")
_ASSIGNMENT = re.compile(r"^(?:export |override )?([\w.]+)[ \t]*([:+?]*)=[ \t]*(.*)", re.MULTILINE)
_VARIABLE = re.compile(r"\$[({]([\w.]+)[)}]")
_FLAG = re.compile(
    r"""(?<!\S)(?:-(?:[ID]|isystem|iquote)[ \t]*|-include[ \t]+|-std=)(?:\\.|"[^"\n]*"|'[^'\n]*'|\S)+"""
)
# With any of these, the flags depend on more than the text of one file.
_UNCLEAR = re.compile(
    r"^[ \t]*(?:ifn?(?:eq|def)\b|-?include\s+(?!.*(?:\.d\b|DEP)))"
    r"|\$[({](?:shell|MAKE|addprefix|foreach)\b|`|\bmake\s+-C|\bcd\s|^[^\t\n=#]+:[^=\n]+=",
    re.MULTILINE,
)
_CMAKE_FOLDERS = re.compile(r"include_directories\s*\(([^)]*)\)", re.IGNORECASE)
_CMAKE_STANDARD = re.compile(r"(?:CXX_STANDARD\s+|cxx_std_)(\d\d)\b")
_MOST_NESTING = 8


class CompilerFlags(NamedTuple):
    """The compiler's flags, as far as the build files give them away."""

    words: list[str]
    # Nothing in the project suggests that a build would use others.
    are_certain: bool


def flags(root: str) -> CompilerFlags:
    present = [name for name in NAMES if exists(f"{root}/{name}")]
    if present and set(present) <= set(MAKEFILES):
        found = _of_makefile(root, text_or_empty(f"{root}/{present[0]}"))
        if found.are_certain:
            return found
    else:
        found = CompilerFlags(_of_cmake(root), not present)
    usual = [f"-I{each}" for each in ("include", "src", ".") if os.path.isdir(f"{root}/{each}")]
    return found._replace(words=found.words + absolute(usual, root))


def commands(root: str, words: list[str]) -> list[CompileCommand]:
    """clangd gives a later file the command of one nearby."""
    files = [each for each in source_files(root) if each.lower().endswith(_UNITS)]
    return [command(file, root, words) for file in files or [f"{root}/any.cpp"]]


def command(file: str, root: str, words: list[str]) -> CompileCommand:
    is_c = file.endswith(".c")
    fitting = [each for each in words if not each.startswith("-std=") or ("++" in each) != is_c]
    return CompileCommand(root, file, ["cc" if is_c else "c++", *fitting, "-c", file])


def _of_makefile(root: str, text: str) -> CompilerFlags:
    text = re.sub(r"(?<!\\)#.*", "", text.replace("\\\n", " "))
    values = {"CURDIR": ".", "PWD": "."}
    for name, operator, value in _ASSIGNMENT.findall(text):
        if operator == "+":
            values[name] = f"{values.get(name, '')} {value.strip()}"
        elif operator != "?" or name not in values:
            values[name] = value.strip()
    # Make's own rules use these.
    used = "\n".join(["$(CPPFLAGS) $(CFLAGS) $(CXXFLAGS)", *re.findall(r"(?m)^\t.*", text)])
    for _ in range(_MOST_NESTING):
        used = _VARIABLE.sub(lambda found: values.get(found[1], ""), used)[: 2**18]
    compiling = [line for line in used.splitlines() if not re.match(r"\t[@-]*(?:install|echo|git)\b", line)]
    lines = {tuple(found) for line in compiling[1:] if (found := _FLAG.findall(line))}
    words: list[str] = []
    are_certain = len(set(map(frozenset, lines))) <= 1 and not _UNCLEAR.search(text)
    for flag in dict.fromkeys(_FLAG.findall("\n".join(compiling))):
        are_certain &= "$" not in flag
        with tolerating(ValueError):
            words += [] if "$" in flag or "`" in flag else shlex.split(flag)
    return CompilerFlags(absolute(words, root), are_certain)


def _of_cmake(root: str) -> list[str]:
    standard = _CMAKE_STANDARD.search(text_or_empty(f"{root}/CMakeLists.txt"))
    folders = dict.fromkeys(_cmake_folders(root))
    return absolute([f"-I{each}" for each in folders], root) + (
        [f"-std=c++{standard[1]}"] if standard else []
    )


def _cmake_folders(root: str) -> Iterator[str]:
    for file in (each for each in source_files(root) if each.endswith("/CMakeLists.txt")):
        here = os.path.dirname(file)
        for word in re.findall(r'[^\s"<>:]+', " ".join(_CMAKE_FOLDERS.findall(text_or_empty(file)))):
            word = re.sub(r"\$\{CMAKE_CURRENT_(?:SOURCE|LIST)_DIR\}", ".", word)
            base = root if re.match(r"\$\{\w+_SOURCE_DIR\}", word) else here
            if os.path.isdir(folder := os.path.join(base, re.sub(r"^\$\{\w+_SOURCE_DIR\}", ".", word))):
                yield folder
