"""Making tsserver load a plugin of ours."""

from pathlib import Path
from typing import Any


def with_plugin(
    options: dict[str, Any], scratch: str, name: str, script: str, languages: list[str]
) -> dict[str, Any]:
    """The options of typescript-language-server. tsserver loads a plugin only from a node_modules."""
    stub = Path(scratch, "node_modules", name, "index.js")
    text = f"module.exports = {script};\n"
    if not (stub.exists() and stub.read_text() == text):  # another server of this root may be reading it
        stub.parent.mkdir(parents=True, exist_ok=True)
        stub.write_text(text)
    entry = {"name": name, "location": scratch, "languages": languages}
    return options | {"plugins": [*options.get("plugins", ()), entry]}
