"""A plugin with which tsserver reads components, so that one program holds them and the modules.

It has no compiler of its own. Each reader drives the code of the checker that the project has installed.
"""

import json
from pathlib import Path
from typing import Any

from lspfleet.config.ecosystem import ServerSetup
from lspfleet.languages.typescript import plugins

_NAME = "lspfleet-components"


def with_plugin(options: dict[str, Any], setup: ServerSetup) -> dict[str, Any]:
    if not (setup.components and setup.scratch):
        return options
    plugin = json.dumps(str(Path(__file__).with_name("plugin.cjs")))
    script = f"require({plugin})({json.dumps(setup.components)})"
    return plugins.with_plugin(options, setup.scratch, _NAME, script, [each[1:] for each in setup.components])
