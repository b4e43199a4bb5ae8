"""Edits of the files that a checker reads, but that are not its sources."""

import json

import pytest

from support.agent import Agent
from support.projects import PYTHON, TYPESCRIPT, C, project_for
from support.sandbox import write
from support.tables import in_one_fleet


def tsconfig(**options):
    return json.dumps({"compilerOptions": {"lib": ["es5"], "module": "preserve", **options}})


def edit(box, root, name, text):
    with box.chat().edit(root / name) as made:
        write(root / name, text)
    return made.report


def places(report):
    return [f"{each.path.rpartition('/')[2]}:{each.line}" for each in report.diagnostics + report.elsewhere]


ALIASED = {
    "kit/library.ts": TYPESCRIPT.good,
    "main.ts": TYPESCRIPT.calling.replace("./library", "@kit") + TYPESCRIPT.fault,
}
ALIAS = tsconfig(paths={"@kit": ["./kit/library.ts"]})
APART = {"kit/library.py": PYTHON.good, "main.py": PYTHON.calling + PYTHON.fault}
# In each, the main file also has an old error.
BREAKING = {
    "a config": ("tsc", ALIASED | {"tsconfig.json": ALIAS}, "tsconfig.json", tsconfig(), "main.ts:1"),
    "a config that its server does not reload": (
        "typescript-language-server",
        ALIASED | {"tsconfig.json": ALIAS},
        "tsconfig.json",
        tsconfig(),
        "main.ts:1",
    ),
    "the base of a config": (
        "tsc",
        ALIASED | {"tsconfig.json": '{"extends": "./shared.json"}', "shared.json": ALIAS},
        "shared.json",
        tsconfig(),
        "main.ts:1",
    ),
    "imported JSON": (
        "tsc",
        {
            "tsconfig.json": tsconfig(resolveJsonModule=True),
            "prices.json": '{"tea": 1}',
            "main.ts": f'import prices from "./prices.json";\nprices.tea;\n{TYPESCRIPT.fault}',
        },
        "prices.json",
        '{"coffee": 1}',
        "main.ts:2",
    ),
    "a manifest": (
        "ty",
        APART | {"pyproject.toml": '[tool.ty.environment]\nextra-paths = ["kit"]\n'},
        "pyproject.toml",
        "",
        "main.py:1",
    ),
    "pyright's config": (
        "pyright",
        APART | {"pyrightconfig.json": '{"extraPaths": ["kit"]}'},
        "pyrightconfig.json",
        "{}",
        "main.py:1",
    ),
    "the base of pyright's config": (
        "pyright",
        APART | {"pyrightconfig.json": '{"extends": "base.json"}', "base.json": '{"extraPaths": ["kit"]}'},
        "base.json",
        "{}",
        "main.py:1",
    ),
    "the list of ignored files": (
        "ty",
        {".ignore": "made.py\n", "made.py": PYTHON.fault, "main.py": PYTHON.fault},
        ".ignore",
        "",
        "made.py:1",
    ),
    "an included fragment": (
        "clangd",
        {"part.inl": C.good, "main.c": C.calling.replace("library.h", "part.inl") + C.fault},
        "part.inl",
        C.changed,
        "main.c:3",
    ),
    "a header behind one": (
        "clangd",
        {
            "library.h": C.good,
            "part.inl": '#include "library.h"\n',
            "main.c": C.calling.replace("library.h", "part.inl") + C.fault,
        },
        "library.h",
        C.changed,
        "main.c:3",
    ),
}


@pytest.mark.everyday("tsc", "ty", "clangd")
@in_one_fleet
@pytest.mark.parametrize(("server", "files", "name", "text", "place"), BREAKING.values(), ids=BREAKING)
def test_what_an_input_broke_is_reported_and_nothing_older(box, server, files, name, text, place):
    report = edit(box, project_for(box, server, files), name, text)
    assert (places(report), report.elsewhere_complete) == ([place], True), report


@pytest.mark.all_servers
@in_one_fleet
@pytest.mark.parametrize("server", ["tsc", "typescript-language-server"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        pytest.param("prices.json", '{"tea": 1 "coffee": 2}', id="imported JSON"),
        pytest.param("tsconfig.json", tsconfig(resolveJsonModule=True, strickt=True), id="an unknown option"),
        pytest.param("tsconfig.json", tsconfig(resolveJsonModule=True, types=["absent"]), id="absent types"),
    ],
)
def test_an_error_in_the_input_itself_is_reported(box, server, name, text):
    files = BREAKING["imported JSON"][1]
    assert places(edit(box, project_for(box, server, files), name, text)) == [f"{name}:1"]


def test_an_included_body_that_clangd_skips_is_not_called_clean(box):
    body = "static int one(void) { return 1; }\n"
    root = project_for(box, "clangd", {"part.inl": body, "main.c": '#include "part.inl"\n'})
    report = edit(box, root, "part.inl", body.replace("1", "unknown"))
    assert not report.clean and report.text().startswith("part.inl: clangd does not check the bodies")


def test_a_file_that_only_another_server_reads_starts_none(box):
    box.configure(languages={"python": {"servers": ["mock", "ty"]}})
    assert edit(box, box.project("a", PYTHON.config), ".gitignore", "").files[0].status == "skipped"
    assert not box.events("spawned")


def test_a_hook_is_silent_on_a_harmless_edit_of_a_manifest_and_not_on_one_that_breaks_it(box):
    agent = Agent("claude-code", project_for(box, "ty", {"main.py": PYTHON.fault}))
    for _ in range(2):
        assert agent.edit("pyproject.toml", '[project]\nname = "shop"\n') == ""
        assert agent.edit("pyproject.toml", "[project\n").startswith("pyproject.toml: ty cannot load its")
    assert "unclosed table" in box.cli("logs", "ty").stdout


def test_without_a_sweep_from_before_a_copy_tells_new_errors_from_old(box):
    root = project_for(box, "tsc", ALIASED | {"tsconfig.json": tsconfig(), "old.ts": TYPESCRIPT.fault})
    report = box.chat().after_edit(root / "tsconfig.json", originals={root / "tsconfig.json": ALIAS})
    assert ([each.path for each in report.elsewhere], report.caveats) == ([str(root / "main.ts")], [])
    assert not list((box.home / "copies").iterdir())
