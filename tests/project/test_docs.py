"""The manual: its examples run, and it leaves nothing out."""

import argparse
import dataclasses
import re
import shutil
import subprocess
import sys
import tomllib
from xml.etree import ElementTree

import msgspec
import pytest

import lspfleet
from lspfleet import languages
from lspfleet.cli.commands import parser
from lspfleet.config.catalog import Language, ServerEntry
from lspfleet.config.settings import Settings
from support.manual import PAGES, blocks
from support.runs import Run, committed
from support.sandbox import REPOSITORY, write

CATALOG = languages.catalog()


def examples(language):
    found = [(page, text) for page in PAGES for text in blocks(page, language)]
    assert found
    return [pytest.param(page, text, id=f"{page.stem}-{n}") for n, (page, text) in enumerate(found)]


def code_in(page):
    return re.findall(r"`([^`\n]+)`", (REPOSITORY / "docs" / page).read_text())


def left_out(names, page):
    return set(names) - {word for code in code_in(page) for word in re.findall(r"[\w-]+", code)}


@pytest.fixture
def shop(box):
    return shutil.copytree(REPOSITORY / "examples/shop", box.folder / "shop")


def output_of(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert not done.stderr
    return done.stdout


def steady(text):
    """Without what differs between runs: ids, sizes, times and padding. Lines and columns stay."""
    return " ".join(re.sub(r"cli:\w+|(?<![:\d])\d[\d,.]*(?! (?:error|file))", "N", text).split())


@pytest.mark.everyday
@pytest.mark.parametrize(("page", "code"), examples("python"))
def test_a_program_prints_what_is_shown_below_it(shop, page, code):
    shown = re.search(rf"{re.escape(code)}```\n\n```text\n(.*?)```", page.read_text(), re.DOTALL)[1]
    assert output_of(sys.executable, "-c", code, cwd=shop) == shown


@pytest.mark.everyday
@pytest.mark.parametrize(("page", "session"), examples("console"))
def test_commands_print_what_is_shown(shop, page, session):
    script = "\n".join(re.findall(r"^\$ (.*)", session, re.MULTILINE))
    shown = re.sub(r"^\$ .*", "", session, flags=re.MULTILINE)
    printed = output_of("sh", "-c", script, cwd=shop).replace(str(shop), "/src/shop")
    assert re.fullmatch(".*".join(re.escape(steady(part)) for part in shown.split("...")), steady(printed))


def test_an_agent_is_told_what_the_tutorial_and_the_picture_show(shop):
    run = Run(committed(shop))
    change = (shop / "pricing.py").read_text().replace("list[int]", "list[int], tax: int")
    told = [run.edit("pricing.py", change), run.stop()]
    assert [each + "\n" for each in told] == blocks("docs/tutorial.md", "text")[-2:]
    drawn = " ".join(" ".join(ElementTree.parse(REPOSITORY / "docs/run.svg").getroot().itertext()).split())
    assert all(" ".join(each.split()) in drawn for each in told)


def test_the_manual_is_short():
    assert sum(len(page.read_text().split()) for page in PAGES) <= 24_000


@pytest.mark.everyday
@pytest.mark.parametrize(("page", "config"), examples("toml"))
def test_a_config_is_accepted(box, page, config):
    write(box.home / "config.toml", config)
    assert lspfleet.status()["config_problems"] == []


def test_the_queries_find_rows_and_every_column_is_described(box):
    box.chat().check(box.file("root"))
    assert all(box.sql(query) for query in blocks("docs/sql.md", "sql"))
    views = [row["name"] for row in box.sql("SELECT name FROM sqlite_master WHERE type = 'view'")]
    columns = [row["name"] for view in views for row in box.sql("SELECT * FROM pragma_table_info(?)", view)]
    assert not left_out(views + columns, "sql.md")
    assert not left_out(lspfleet.status(), "commands.md")


def test_every_command_and_flag_is_described():
    [commands] = [each for each in parser()._actions if isinstance(each, argparse._SubParsersAction)]
    shown = {code.split()[1] for code in code_in("commands.md") if code.startswith("lspfleet ")}
    assert shown == set(commands.choices)
    flags = [flag for each in commands.choices.values() for flag in each._option_string_actions]
    assert left_out(flags, "commands.md") == {"-h", "--help"}


def test_every_setting_is_described_with_its_default():
    page = (REPOSITORY / "docs/settings.md").read_text()
    shown = tomllib.loads("\n".join(map(" = ".join, re.findall(r"^\| `(\w+)` \| `(.*?)` \|", page, re.M))))
    fields = msgspec.structs.fields(Settings)
    assert shown == {each.name: each.default for each in fields if each.default is not msgspec.NODEFAULT}
    assert not left_out(Settings.__struct_fields__, "settings.md")


def test_the_whole_catalog_is_described():
    names = [*CATALOG["languages"], *CATALOG["servers"]]
    assert not left_out(names, "servers.md")
    assert not left_out([*Language.__struct_fields__, *ServerEntry.__struct_fields__], "catalog.md")


def test_the_whole_library_is_described():
    calls = [name for each in (lspfleet.Fleet, lspfleet.Conversation) for name in vars(each)]
    public = [name for name in [*lspfleet.__all__, *calls] if not name.startswith("_")]
    reports = lspfleet.Report, lspfleet.FileReport, lspfleet.Diagnostic
    fields = [field.name for each in reports for field in dataclasses.fields(each)]
    assert not left_out(public + fields, "embedding.md")


def test_each_guarantee_names_a_test_that_exists():
    source = "".join(path.read_text() for path in REPOSITORY.glob("tests/*/test_*.py"))
    named = {code for code in code_in("guarantees.md") if code.startswith("test_")}
    assert named and named <= set(re.findall(r"def (test_\w+)", source))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = (page.parent / path if path else page).read_text()
        headings = [
            re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-")
            for each in re.findall(r"^#+ (.*)", target, re.MULTILINE)
        ]
        assert anchor in ["", *headings], (path, anchor)
