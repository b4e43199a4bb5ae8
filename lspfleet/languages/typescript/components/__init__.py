"""A plugin with which tsserver reads components, so that one program holds them and the modules.

It has no compiler of its own. Each reader drives the code of the checker that the project has installed.
"""

import json
from pathlib import Path
from typing import Any

from lspfleet.config.ecosystem import Setup

_NAME = "lspfleet-components"


def with_plugin(options: dict[str, Any], setup: Setup) -> dict[str, Any]:
    """The options of typescript-language-server. tsserver loads a plugin only from a node_modules."""
    if not (setup.components and setup.scratch):
        return options
    plugin = json.dumps(str(Path(__file__).with_name("plugin.cjs")))
    text = f"module.exports = require({plugin})({json.dumps(setup.components)});\n"
    stub = Path(setup.scratch, "node_modules", _NAME, "index.js")
    if not (stub.exists() and stub.read_text() == text):  # another server of this root may be reading it
        stub.parent.mkdir(parents=True, exist_ok=True)
        stub.write_text(text)
    entry = {"name": _NAME, "location": setup.scratch, "languages": [each[1:] for each in setup.components]}
    return options | {"plugins": [*options.get("plugins", ()), entry]}
