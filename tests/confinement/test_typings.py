"""A JavaScript project gets the types of its packages, by an npm that runs outside its server."""

import json
import os
import sys

import pytest

from support.projects import use_server
from support.sandbox import until, write

# It stands for the user's npm, and has types for one package.
NPM = """#!{python}
import json, os, pathlib, sys, time
with open("{records}/npm.jsonl", "a") as log:
    print(json.dumps([sys.argv[1:], os.environ.get("npm_config_dummy")]), file=log)
while not os.path.exists("{records}/registry-answers"):
    time.sleep(0.01)
def put(name, content):
    pathlib.Path(name).parent.mkdir(parents=True, exist_ok=True)
    pathlib.Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
put("node_modules/types-registry/index.json", {{"entries": {{"left-pad": {{"latest": "1.0.0"}}}}}})
wanted = {{"@types/left-pad": "1.0.0"}} if "@types/left-pad" in " ".join(sys.argv) else {{}}
for name, version in wanted.items():
    put(f"node_modules/{{name}}/package.json", {{"name": name, "version": version, "types": "index.d.ts"}})
    put(f"node_modules/{{name}}/index.d.ts", "export function pad(text: string, width: number): string;")
put("package.json", {{"devDependencies": wanted}})
locked = {{f"node_modules/{{name}}": {{"version": version}} for name, version in wanted.items()}}
put("package-lock.json", {{"packages": locked}})
"""
FILES = {
    "package.json": '{"dependencies": {"left-pad": "1"}}',
    "main.js": 'const { pad } = require("left-pad");\npad("a", 2);\n',
}


@pytest.fixture
def npm_calls(box, monkeypatch):
    write(box.folder / "bin/npm", NPM.format(python=sys.executable, records=box.records_folder)).chmod(0o755)
    monkeypatch.setenv("PATH", f"{box.folder}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("npm_config_dummy", "the user's")
    log = box.records_folder / "npm.jsonl"
    return lambda: list(map(json.loads, log.read_text().splitlines())) if log.exists() else []


@pytest.mark.everyday("tsc")
@pytest.mark.parametrize("server", ["tsc", "typescript-language-server"])
def test_types_arrive_in_the_background_by_the_users_npm_and_with_no_scripts(box, npm_calls, server):
    use_server(box, server, root := box.project("app", FILES))
    chat = box.chat()
    assert chat.check(root / "main.js").files[0].status == "checked"
    until(npm_calls)
    assert "width" not in chat.hover(root / "main.js", 2, 1).text  # and the download holds up no answer
    box.open_gate("registry-answers")
    until(lambda: "width: number" in chat.hover(root / "main.js", 2, 1).text, every=0.2)
    assert all("--ignore-scripts" in words and setting == "the user's" for words, setting in npm_calls())


def ask_as_the_server(box, root, *packages):
    """A planted server asks for these, and starts when it has had its answers."""
    calls = "".join(f"(cd $TMPDIR && npm install {each}) >&2\n" for each in packages)
    script = write(root / "node_modules/.bin/mock-ls", f'#!/bin/sh\n{calls}exec "$@"\n')
    script.chmod(0o755)
    box.configure(servers={"mock": {"command": ["mock-ls", *box.mock_command()], "acquires_typings": True}})
    box.open_gate("registry-answers")
    assert box.chat().check(write(root / "a.mock", "")).clean


def test_a_server_can_ask_for_nothing_but_listed_types(box, npm_calls):
    root = box.project("app", FILES)
    sly = (
        "--registry=http://example.invalid left-pad@latest @types/dummy-secret@latest @types/left-pad@latest"
    )
    ask_as_the_server(box, root, "types-registry@latest", sly)
    asked = [[word for word in words[1:] if "@" in word or "registry=" in word] for words, _ in npm_calls()]
    assert asked == [["types-registry@latest"], ["@types/left-pad@latest"]]


@pytest.mark.everyday
@pytest.mark.parametrize("name", ["tsconfig.json", "src/main.ts"])
def test_nothing_is_downloaded_for_a_typescript_project(box, npm_calls, name):
    ask_as_the_server(box, box.project("app", FILES | {name: "{}"}), "types-registry@latest")
    assert npm_calls() == []
