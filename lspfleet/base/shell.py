"""The simple commands in a shell command line, read by tree-sitter. Nothing is expanded or run."""

import collections
import functools
import itertools
import os
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Language, Node, Parser

from lspfleet.base.tolerance import tolerating

_SHELLS = ("sh", "bash", "dash", "zsh")
_MOST_NESTED_SHELLS = 3


@functools.cache
def _grammar() -> Language:
    import tree_sitter_bash  # only a fleet that sees shell commands pays for it

    return Language(tree_sitter_bash.language())


def _nodes(line: str) -> Iterator[Node]:
    """In the order of the text."""
    waiting = [Parser(_grammar()).parse(line.encode(errors="replace")).root_node]
    while waiting:
        node = waiting.pop()
        yield node
        waiting += reversed(node.children)


def _text(node: Node) -> str:
    return (node.text or b"").decode()


def _redirects(command: Node) -> list[Node]:
    """The grammar puts them around the whole list that the command ends."""
    outer = command
    while outer.parent and outer.parent.type in ("list", "pipeline") and not outer.next_sibling:
        outer = outer.parent
    is_redirected = outer.parent and outer.parent.type == "redirected_statement"
    return outer.parent.children_by_field_name("redirect") if outer.parent and is_redirected else []


def _words(command: Node) -> list[str]:
    parts = command.children_by_field_name("name") + command.children_by_field_name("argument")
    for redirect in _redirects(command):  # the grammar takes the arguments after one for its files
        parts += redirect.children_by_field_name("destination")[1:]
    return [_unquoted(_text(part)) for part in parts]


def _unquoted(word: str) -> str:
    if any(mark in word for mark in "\"'\\"):
        with tolerating(ValueError):
            return " ".join(shlex.split(word))
    return word


class ShellCommand(NamedTuple):
    """One simple command of a script."""

    words: list[str]
    # The variables that it sets for itself. Without words, it sets them for the rest of the script.
    variables: dict[str, str]
    # The script goes on, and succeeds, even if it fails.
    may_fail: bool = False


def script(text: str) -> Iterator[ShellCommand]:
    """Its commands and assignments in the order of the text, whatever conditions stand around them."""
    for node in _nodes(text):
        if node.type == "command":
            own = (each for each in node.children if each.type == "variable_assignment")
            yield ShellCommand(_words(node), dict(map(_assignment, own)), _may_fail(node))
        elif node.type == "variable_assignment" and node.parent and node.parent.type != "command":
            yield ShellCommand([], dict([_assignment(node)]))


def _assignment(node: Node) -> tuple[str, str]:
    name, _, value = _text(node).partition("=")
    return name, _unquoted(value)


def _may_fail(command: Node) -> bool:
    operator = command.next_sibling
    fallback = operator.next_sibling if operator and operator.type == "||" else None
    return bool(fallback and _text(fallback) in ("true", ":", "exit 0"))


def commands(line: str, depth: int = 0) -> Iterator[list[str]]:
    """The words of each command, also of those that are passed to another shell."""
    for node in _nodes(line):
        if node.type == "command" and (words := _words(node)):
            yield words
            if depth < _MOST_NESTED_SHELLS and (script := _script_of(node)):
                yield from commands(script, depth + 1)


def _script_of(command: Node) -> str:
    """What it hands to another shell, if anything."""
    words = _words(command)
    if words[:1] == ["eval"]:
        return " ".join(words[1:])
    rest = list(itertools.dropwhile(lambda word: os.path.basename(word) not in _SHELLS, words))
    for flags, script in itertools.pairwise(rest):
        if re.fullmatch(r"-[a-z]*c", flags):
            return script
    parts = (part for redirect in _redirects(command) for part in redirect.children)
    return "".join(_text(part) for part in parts if rest and part.type == "heredoc_body")


def leaves_running(line: str, depth: int = 0) -> bool:
    """Whether something that it starts goes on after it has ended."""
    # By shell or subshell, how many of its jobs are running.
    jobs = collections.Counter[int]()
    for node in _nodes(line) if "&" in line else ():
        if node.type == "&" and node.parent and node.parent.type != "binary_expression":
            jobs[_shell_of(node)] += 1
        elif node.type == "command":
            if depth < _MOST_NESTED_SHELLS and leaves_running(_script_of(node), depth + 1):
                return True
            shell = _shell_of(node)
            jobs[shell] = _jobs_after(_words(node), jobs[shell])
    return any(jobs.values())


def _jobs_after(words: list[str], running: int) -> int:
    if words == ["wait"]:
        return 0
    if words[:1] in (["wait"], ["kill"]) and "-0" not in words:
        ended = sum(word.startswith(("$", "%")) for word in words)
        return max(running - ended, 0)
    return running


def _shell_of(node: Node) -> int:
    while node.parent and node.type not in ("subshell", "command_substitution"):
        node = node.parent
    return node.id
