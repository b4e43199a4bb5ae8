"""What a hook answers before a call of one of our own MCP tools."""

import os

_PATH_ARGUMENTS = ("path", "paths", "old", "new")


def steer(arguments: dict[str, object], folder: str) -> dict[str, object]:
    """Make its paths absolute, and spare it the prompt if it only reads. A write is the host's to allow."""

    def absolute(value: object) -> object:
        if isinstance(value, list):
            return list(map(absolute, value))
        return os.path.join(folder, value) if isinstance(value, str) else value

    paths = set(_PATH_ARGUMENTS) - ({"new"} if arguments.get("of") == "rename" else set())
    rewritten = {name: absolute(value) if name in paths else value for name, value in arguments.items()}
    only_reads = arguments.get("apply") is None or arguments["apply"] is False
    return ({"updatedInput": rewritten} if rewritten != arguments else {}) | (
        {"permissionDecision": "allow"} if only_reads else {}
    )
