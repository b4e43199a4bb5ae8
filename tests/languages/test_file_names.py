"""Files whose language no usual extension tells."""

import os

import pytest

from lspfleet.base.home import Home
from lspfleet.config import memory, settings
from lspfleet.config.readers import language_of
from support.environments import edit, places
from support.projects import PYTHON, C, project_for, real_project
from support.runs import Run, committed
from support.sandbox import SERVERS, write

DEFAULTS = settings.parse(b"", memory.available(), Home())
SCRIPT = "#!/usr/bin/env python3\n"
pythons = pytest.mark.parametrize("server", ["ty", "pyright"])


@pytest.mark.everyday("tool-ty")
@pythons
@pytest.mark.parametrize("name", ["tool", "TOOL.PY"])
def test_a_python_script_is_checked_and_swept(box, server, name):
    root = real_project(box, server)
    assert places(edit(box, root, name, SCRIPT + PYTHON.calling + PYTHON.fault)) == [f"{name}:5"]
    assert edit(box, root, name, SCRIPT + "\n" + PYTHON.calling + PYTHON.fault).clean
    assert places(edit(box, root, "library.py", PYTHON.changed)) == sorted(["main.py:3", f"{name}:5"])
    assert name in box.chat().check(root).text()
    assert box.chat().rename(root / "library.py", symbol="greet", new_name="hail", apply=True).complete
    assert "greet" not in (root / name).read_text()
    box.chat().move(root / "library.py", root / "moved.py", apply=True)
    assert "from moved import" in (root / name).read_text()


@pytest.mark.everyday("ty")
@pythons
def test_a_command_that_writes_a_script_is_answered_for(box, server):
    run = Run(committed(real_project(box, server)))
    assert run.shell("touch tool; echo 'wrong' > NOTES") == ""
    assert "tool:2" in run.shell(f"printf '{SCRIPT}{PYTHON.fault}' > tool")
    assert "tool:2" in run.stop()
    run.shell("rm tool")
    assert run.stop() == ""


@pytest.mark.all_servers
def test_a_node_script_is_read_as_javascript(box):
    root = project_for(box, "typescript-language-server", {"main.ts": ""})
    assert edit(box, root, "cli", "#!/usr/bin/env node\nconsole.log(process.argv);\n").clean
    assert places(edit(box, root, "cli", "#!/usr/bin/env node\nlet a: number = 1;\n")) == ["cli:2"]
    write(root / "library.js", "export function greet() {}\n")
    write(root / "cli", '#!/usr/bin/env node\nimport { greet } from "./library.js";\ngreet();\n')
    assert "cli:3" in box.chat().references(root / "library.js", symbol="greet").text()


@pytest.mark.everyday("MAIN.CPP")
@pytest.mark.parametrize("name", ["MAIN.CPP", "main.C"])
def test_an_extension_in_capitals_finds_its_server(box, name):
    root = project_for(box, "clangd", {"compile_flags.txt": "", C.library: C.good})
    assert edit(box, root, name, C.calling + "class Only {};\n").clean
    assert places(edit(box, root, C.library, C.changed)) == [f"{name}:3"]


@pytest.mark.all_servers
def test_a_dockerfile_and_a_shell_script_find_their_servers(box, monkeypatch):
    tools = [f"{SERVERS}/{each}/node_modules/.bin" for each in ("frameworks/docker", "more/node")]
    monkeypatch.setenv("PATH", os.pathsep.join([*tools, os.environ["PATH"]]))
    root = box.project("project", {})
    assert places(edit(box, root, "Dockerfile", "FROM scratch\nWRONG here\n")) == ["Dockerfile:2"]
    assert places(edit(box, root, "deploy", "#!/bin/bash\nlocal wrong\n")) == ["deploy:2"]


@pytest.mark.pure
@pytest.mark.parametrize(
    ("name", "text", "language"),
    [
        pytest.param("Dockerfile", "", "dockerfile", id="Dockerfile"),
        pytest.param("dockerfile.dev", "", "dockerfile", id="with a suffix"),
        pytest.param("api.Dockerfile", "", "dockerfile", id="with a prefix"),
        pytest.param("Dockerfile.dockerignore", "", None, id="an ignore file"),
        pytest.param("Dockerfile.tmpl", "", None, id="a template"),
        pytest.param("dockerfile.go", "", "go", id="a Go file of that name"),
        pytest.param("DATA.JSON", "", "json", id="JSON in capitals"),
        pytest.param("main.GO", "", None, id="Go in capitals"),
        pytest.param("run", "#!/bin/sh -e\n", "shellscript", id="sh"),
        pytest.param("run", "#! /usr/bin/python3.12\r\n", "python", id="a version and CRLF"),
        pytest.param("run", "#!/usr/bin/env -S A=1 node --flag\n", "typescript", id="env with options"),
        pytest.param("run", "#!/usr/bin/env -S uv run --script\n", "python", id="uv run"),
        pytest.param("run", "#!/usr/bin/env zsh\n", None, id="an unknown shell"),
        pytest.param("run", "#!\npython\n", None, id="no program"),
        pytest.param("run", "\x7fELF\0", None, id="a binary"),
        pytest.param("run.txt", "#!/bin/sh\n", None, id="another extension"),
    ],
)
def test_a_name_or_a_first_line_tells_the_language(tmp_path, name, text, language):
    write(tmp_path / name, text)
    assert language_of(str(tmp_path / name), DEFAULTS) == language


@pytest.mark.pure
def test_a_pipe_is_not_opened_to_see_its_first_line(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert language_of(str(tmp_path / "pipe"), DEFAULTS) is None
