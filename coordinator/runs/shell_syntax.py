"""The simple commands in a shell command line, read by tree-sitter. Nothing is expanded or run."""

import functools
import os
import shlex
from collections.abc import Iterator

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from lspfleet.base.tolerance import tolerating

_SHELLS = ("sh", "bash", "dash", "zsh")
# After one of these, what was put in the background has ended.
_COLLECTING = ("wait", "kill")
_MOST_NESTED_SHELLS = 3


@functools.cache
def _grammar() -> Language:
    return Language(tree_sitter_bash.language())


def _nodes(line: str) -> Iterator[Node]:
    """In the order of the text."""
    waiting = [Parser(_grammar()).parse(line.encode(errors="replace")).root_node]
    while waiting:
        node = waiting.pop()
        yield node
        waiting += reversed(node.children)


def _words(command: Node) -> list[str]:
    parts = command.children_by_field_name("name") + command.children_by_field_name("argument")
    return [_unquoted((part.text or b"").decode()) for part in parts]


def _unquoted(word: str) -> str:
    if any(mark in word for mark in "\"'\\"):
        with tolerating(ValueError):
            return " ".join(shlex.split(word))
    return word


def commands(line: str, depth: int = 0) -> Iterator[list[str]]:
    """The words of each command, also of those that are passed to another shell."""
    for node in _nodes(line):
        if node.type == "command" and (words := _words(node)):
            yield words
            if depth < _MOST_NESTED_SHELLS and (script := _script_in(words)):
                yield from commands(script, depth + 1)


def _script_in(words: list[str]) -> str:
    if words[0] == "eval":
        return " ".join(words[1:])
    for shell, flags, script in zip(words, words[1:], words[2:], strict=False):
        if os.path.basename(shell) in _SHELLS and flags.startswith("-") and flags.endswith("c"):
            return script
    return ""


def leaves_running(line: str) -> bool:
    """Whether something that it starts goes on after it has ended."""
    is_running = False
    for node in _nodes(line) if "&" in line else ():
        if node.type == "&" and node.parent and node.parent.type != "binary_expression":
            is_running = True
        elif node.type == "command_name" and (node.text or b"").decode() in _COLLECTING:
            is_running = False
    return is_running
