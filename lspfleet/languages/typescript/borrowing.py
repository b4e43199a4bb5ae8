"""Letting a worktree's tsserver and linters see the main checkout's packages and generated files."""

import json
from pathlib import Path

from msgspec import structs

from lspfleet.config.launch import Launch
from lspfleet.files.checkouts import top_of
from lspfleet.files.generated import borrowable, generator_inputs


def with_main_checkout(launch: Launch) -> Launch:
    """They have no setting for where node_modules is, so a script redirects what they read."""
    main = launch.setup.borrowed_from
    if not (main and (own := top_of(launch.root))):
        return launch
    languages = launch.languages.values()
    inputs = generator_inputs(own, [name for each in languages for name in each.generator_inputs], launch.env)
    extensions = tuple(end for each in languages for end in each.extensions)
    given = {"own": own, "main": main, "generated": borrowable(own, main, inputs, extensions, launch.env)}
    script = json.dumps(str(Path(__file__).with_name("borrow_packages.cjs")), ensure_ascii=False)

    def redirected(each: Launch) -> Launch:
        options = f"{each.env.get('NODE_OPTIONS', '')} --require {script}"
        env = each.env | {"NODE_OPTIONS": options, "LSPFLEET_BORROW": json.dumps(given)}
        return structs.replace(each, env=env)

    setup = structs.replace(launch.setup, followed=launch.setup.followed + inputs)
    return structs.replace(redirected(launch), setup=setup, linters=list(map(redirected, launch.linters)))
