"""Uses and renames in whole workspaces, against the real servers."""

import os
import subprocess

import pytest

import lspfleet
from support.projects import SAMPLES, project_for, real_project, texts_in, workspace
from support.sandbox import write
from support.tables import in_one_fleet

python = pytest.mark.parametrize("server", ["ty", "pyright"])
typescript = pytest.mark.parametrize("server", ["typescript-language-server", "tsc"])

PACKAGES = {
    "packages/lib/src/sums.ts": "export function total(a: number) { return a; }\n"
    "export const kit = { total };\n",
    "packages/lib/src/inner.ts": 'import { total } from "./sums";\nexport { total };\n',
    "packages/lib/src/index.ts": 'export { total } from "./inner";\nexport { total as add } from "./sums";\n',
    "packages/app/src/main.ts": 'import { total } from "lib";\nexport const subtotal = total(1);\n',
    "packages/app/src/other.ts": "export function total() {}\n",
    "packages/app/script.ts": 'import * as lib from "lib";\nlib.total(2);\n',
    "aliased.ts": 'import { add } from "lib";\nadd(3);\n',
}


def files(found, root):
    return {os.path.relpath(each.path, root) for each in found}


@pytest.mark.everyday("tsc")
@typescript
def test_a_cold_search_covers_every_package_and_files_that_no_project_has(box, server):
    root, chat = workspace(box, server, PACKAGES), box.chat()
    sums = root / "packages/lib/src/sums.ts"
    symbols = chat.workspace_symbols(sums, "total")
    assert symbols.complete and {"subtotal", "total"} == {each.name for each in symbols}
    assert "packages/app/src/other.ts" in files(symbols, root) and "aliased.ts" not in files(symbols, root)
    uses = chat.references(sums, 1)
    assert uses.complete and files(uses, root) == PACKAGES.keys() - {"packages/app/src/other.ts"}
    callers = chat.callers(sums, 1)
    assert callers.complete and files(callers, root) >= {"packages/app/src/main.ts", "packages/app/script.ts"}


@pytest.mark.everyday("tsc")
@typescript
def test_a_rename_goes_through_barrels_from_either_end_and_back(box, server):
    root, chat = workspace(box, server, PACKAGES), box.chat()
    change = chat.rename(root / "packages/app/src/main.ts", 2, symbol="total", new_name="sum", apply=True)
    renamed = {
        name: text if "other" in name else text.replace(" total", " sum").replace(".total", ".sum")
        for name, text in PACKAGES.items()
    }
    renamed["packages/lib/src/sums.ts"] = renamed["packages/lib/src/sums.ts"].replace(
        "{ sum }", "{ total: sum }"
    )
    assert texts_in(root, PACKAGES) == renamed and change.complete
    assert [each.path for each in change.report.files if each.blind] == [f"{root}/packages/app/script.ts"]
    assert not (change.report.diagnostics or change.report.elsewhere or change.report.caveats)
    chat.rename(root / "packages/lib/src/sums.ts", 1, new_name="total", apply=True)
    assert texts_in(root, PACKAGES) == PACKAGES


@pytest.mark.everyday("tsc")
@typescript
def test_a_type_is_not_taken_for_shorthand_and_an_import_of_a_dependency_gets_an_alias(box, server):
    sources = {
        "a.ts": 'import { pad } from "kit";\ntype old = 1;\nexport type T = { item: old, n: typeof pad };\n',
        "node_modules/kit/index.d.ts": "export const pad: { width: number };\n",
        "b.ts": 'import { pad } from "kit";\npad.width;\n',
    }
    root, chat = project_for(box, server, sources), box.chat()
    assert "+export type T = { item: item," in chat.rename(root / "a.ts", 2, new_name="item").diff
    assert "+import { pad as fill }" in chat.rename(root / "a.ts", 1, symbol="pad", new_name="fill").diff
    with pytest.raises(lspfleet.FleetError):
        chat.rename(root / "b.ts", 2, symbol="width", new_name="size", apply=True, partial=True)
    assert texts_in(root, sources) == sources


@pytest.mark.all_servers
@in_one_fleet
@typescript
@pytest.mark.parametrize("built", [True, False], ids=["built", "not built"])
def test_a_package_that_is_used_through_its_build_is_named_and_nothing_is_written(box, server, built):
    sources = {name: PACKAGES[name] for name in PACKAGES if "/src/" in name}
    sources |= (
        {"packages/lib/dist/index.d.ts": "export declare function total(a: number): number;\n"}
        if built
        else {}
    )
    root, chat = workspace(box, server, sources, types="dist/index.d.ts"), box.chat()
    uses = chat.references(root / "packages/lib/src/sums.ts", 1)
    assert not uses.complete and files(uses.left_out, root) == {"packages/app/src/main.ts"}
    assert ("dist/index.d.ts" if built else "cannot resolve") in uses.text()
    with pytest.raises(lspfleet.Unavailable, match=r"packages/app/src/main\.ts"):
        chat.rename(root / "packages/lib/src/sums.ts", 1, new_name="sum", apply=True)
    assert texts_in(root, sources) == sources


@pytest.mark.everyday("tsc")
@typescript
def test_a_default_export_is_followed_under_any_name(box, server):
    sources = {
        "packages/lib/src/index.ts": "export default function total() {}\n",
        "packages/app/src/main.ts": 'import add from "lib";\nadd();\n',
    }
    root = workspace(box, server, sources)
    assert files(box.chat().references(root / "packages/lib/src/index.ts", 1, 25), root) == sources.keys()


def test_files_that_the_server_cannot_read_are_named(box):
    sample, root = SAMPLES["tsc"], real_project(box, "tsc")
    write(root / "Page.vue", f"<script>{sample.calling}</script>\n")
    write(root / "Other.vue", "<p>greet</p>\n")
    write(root / "wide.ts", sample.calling.encode("utf-16"))
    uses = box.chat().references(root / sample.library, 1)
    assert not uses.complete and files(uses.left_out, root) == {"Page.vue", "wide.ts"}


@pytest.mark.all_servers
@in_one_fleet
@typescript
@pytest.mark.parametrize("odd", ["\u2028", "\u2029😀"], ids=["U+2028", "U+2029"])
def test_a_rename_counts_lines_as_the_server_does(box, server, odd):
    sample = SAMPLES[server]
    sources = {sample.library: f"/*{odd}*/{sample.good}", sample.caller: f'\ufeff"{odd}";\r{sample.calling}'}
    root = project_for(box, server, sources)
    box.chat().rename(root / sample.library, symbol="greet", new_name="hi", apply=True)
    assert texts_in(root, sources) == {name: text.replace("greet", "hi") for name, text in sources.items()}


SHOP = {
    "pyproject.toml": '[tool.pyright]\nexclude = ["scripts"]\n[tool.ty.src]\nexclude = ["scripts"]\n',
    "shop/__init__.py": 'from .sums import *\n\n__all__ = ["total"]\n',
    "shop/sums.py": '__all__ = ["total"]\n\n\ndef total(a: int) -> int:\n    return a\n',
    "shop/api.py": "from .sums import total as total\n",
    "main.py": "from shop.api import total as add\nfrom shop import total\n\nprint(add(1), total(2))\n",
    "scripts/run.py": "import shop.sums\n\nshop.sums.total(3)\n",
}


@pytest.mark.everyday("ty")
@python
def test_a_python_rename_covers_excluded_files_re_exports_and_all(box, server):
    other = {"other.py": '__all__ = ["total"]\ntotal = 1\n', "scripts/own.py": "def subtotal(total): ...\n"}
    root, chat = project_for(box, server, SHOP | other), box.chat()
    (root / "settings.py").symlink_to("main.py")
    write(root / "old.py", "# coding: latin-1\nprint('é'); from shop import total\n".encode("latin-1"))
    assert "scripts/own.py" in files(chat.workspace_symbols(root / "main.py", "subtot"), root)
    change = chat.rename(root / "shop/sums.py", 4, new_name="cost", apply=True)
    assert change.complete and change.report.diagnostics + change.report.elsewhere == []
    assert (
        texts_in(root, SHOP | other) == {n: text.replace("total", "cost") for n, text in SHOP.items()} | other
    )
    assert (root / "old.py").read_text("latin-1").endswith("print('é'); from shop import cost\n")


@pytest.mark.everyday("ty")
@python
def test_a_type_variable_takes_its_own_name_along(box, server):
    text = 'import typing\n\nItem = typing.TypeVar("Item")\nkind: list[Item]\n'
    root = project_for(box, server, {"kinds.py": text + 'label = str("Item")\n'})
    box.chat().rename(root / "kinds.py", 3, new_name="Part", apply=True)
    assert (root / "kinds.py").read_text() == text.replace("Item", "Part") + 'label = str("Item")\n'


@pytest.mark.everyday("ty")
@python
def test_an_override_of_a_dependencys_method_names_that_as_left_out(box, server):
    # ty follows no import inside the standard library's source.
    base = "TestCase" if server == "ty" else "IsolatedAsyncioTestCase"
    text = f"import unittest\n\nclass Case(unittest.{base}):\n"
    root = project_for(box, server, {"case.py": text + "    def setUp(self): ...\n    def own(self): ...\n"})
    change = box.chat().rename(root / "case.py", symbol="Case.setUp", new_name="prepare")
    assert ["unittest/case.py" in each.path for each in change.left_out] == [True]
    assert box.chat().rename(root / "case.py", symbol="Case.own", new_name="prepare").complete


@pytest.mark.everyday("ty")
@python
def test_a_method_takes_its_overrides_along(box, server):
    family = {
        "base.py": "class Shape:\n    def area(self): ...\n\n\nclass Round(Shape): ...\n",
        "kinds.py": "import base\n\n\nclass Circle(base.Round):\n    def area(self): ...\n\n\n"
        "class Square(base.Shape):\n    def area(self): ...\n\n\nSquare().area()\n",
    }
    stranger = {"land.py": "class Field:\n    def area(self): ...\n"}
    root = project_for(box, server, family | stranger)
    box.chat().rename(root / "kinds.py", symbol="Circle.area", new_name="size", apply=True)
    assert (
        texts_in(root, family | stranger)
        == {n: t.replace("area", "size") for n, t in family.items()} | stranger
    )


@pytest.mark.everyday("ty")
@python
def test_a_file_that_cannot_resolve_the_import_is_named(box, server):
    sources = {
        "packages/lib/src/lib/__init__.py": "def total(): ...\n",
        "packages/app/main.py": "from lib import total\n",
        "packages/app/doc.py": '"""\nfrom lib import total\n"""\n',
    }
    root = project_for(box, server, sources)
    uses = box.chat().references(root / "packages/lib/src/lib/__init__.py", 1)
    assert not uses.complete and files(uses.left_out, root) == {"packages/app/main.py"}

    write(root / "pyproject.toml", '[tool.uv.workspace]\nmembers = ["packages/*"]\n')
    uses = box.chat().references(root / "packages/lib/src/lib/__init__.py", 1)
    assert uses.complete and "packages/app/main.py" in files(uses, root)


@pytest.mark.everyday("ty")
@python
def test_a_nested_worktree_is_neither_listed_nor_written(box, server):
    sample, root, chat = SAMPLES[server], real_project(box, server), box.chat()
    git = ["git", "-C", root, "-c", "user.name=t", "-c", "user.email=t@example.invalid"]
    for command in (
        ["init", "-q"],
        ["add", "."],
        ["commit", "-qm", "."],
        ["worktree", "add", "-q", "trees/one"],
    ):
        subprocess.run([*git, *command], check=True)
    assert files(chat.references(root / sample.library, 1), root) == {sample.library, sample.caller}
    assert files(chat.workspace_symbols(root / sample.library, "greet"), root) == {sample.library}
    assert chat.rename(root / sample.library, 1, new_name="hi", apply=True).complete
    assert (root / "trees/one" / sample.caller).read_text() == sample.calling


@pytest.mark.everyday("ty")
@python
def test_a_write_that_the_server_was_not_told_of_does_not_shift_a_rename(box, server):
    sample, root, chat = SAMPLES[server], real_project(box, server), box.chat()
    os.link(root / sample.caller, twin := box.folder / "twin")
    chat.references(root / sample.library, 1)
    twin.write_text(text := "# more\n" + sample.calling)
    chat.rename(root / sample.library, 1, new_name="hi", apply=True)
    assert twin.read_text() == text.replace("greet", "hi")


def test_an_old_error_that_quotes_the_name_stays_old(box):
    sample, root = SAMPLES["ty"], real_project(box, "ty")
    write(root / sample.library, sample.changed)
    assert box.chat().rename(root / sample.library, 1, new_name="hi", apply=True).report.clean


def test_c_files_that_were_never_opened_or_have_changed_are_searched(box):
    sample, root, chat = SAMPLES["clangd"], real_project(box, "clangd"), box.chat()
    assert sample.caller in files(chat.references(root / sample.library, symbol="greet"), root)
    sources = {sample.library: sample.good, sample.caller: "\n" + sample.calling}
    sources["late.c"] = sample.calling.replace("main", "late")
    for name, text in sources.items():
        write(root / name, text)
    assert chat.rename(root / sample.library, symbol="greet", new_name="hi", apply=True).complete
    assert texts_in(root, sources) == {name: text.replace("greet", "hi") for name, text in sources.items()}


def test_the_wrong_edit_that_clangd_makes_after_a_lone_carriage_return_is_refused(box):
    sample, root = SAMPLES["clangd"], real_project(box, "clangd")
    write(root / sample.caller, "/*\r*/\n" + sample.calling)
    with pytest.raises(lspfleet.Unavailable, match="does not fit"):
        box.chat().rename(root / sample.library, symbol="greet", new_name="hi", apply=True)


def test_a_search_that_runs_out_of_time_names_the_files(box):
    position = {"line": 0, "character": 4}
    here = {"uri": "file://{root}/a.mock", "range": {"start": position, "end": position}}
    results = {"textDocument/references": [here], "textDocument/definition": [here]}
    box.mock(
        capabilities={"referencesProvider": True, "definitionProvider": True},
        results=results,
        mute=["b.mock"],
    )
    root = box.project("a", {"a.mock": "def old\n", "b.mock": "use old\n", "c.mock": "use other\n"})
    uses = box.chat().references(root / "a.mock", 1, 5, timeout=2)
    assert not uses.complete and "Left out: b.mock: not searched in time" in uses.text(relative_to=root)


def left_out(found, root):
    return {(os.path.relpath(each.path, root), each.line) for each in found.left_out}


@pytest.mark.everyday("ty")
@python
def test_a_use_in_a_branch_for_another_platform_is_named(box, server):
    sources = {
        "a.py": "def total(): ...\n",
        "b.py": "import sys\nfrom a import total\n\n"
        "if sys.platform == 'win32':\n    import a\n    a.total()\n",
        "c.py": "import sys\nimport a\n\nif sys.platform == 'linux':\n    a.total()  # total\n",
        "notes.ipynb": '"# the total for a"',
    }
    root = project_for(box, server, sources)
    assert left_out(box.chat().rename(root / "a.py", 1, new_name="cost"), root) == {("b.py", 6)}


def test_a_use_that_the_preprocessor_skips_is_named(box):
    sample, root = SAMPLES["clangd"], real_project(box, "clangd")
    skipped = "#ifdef WIN\nint other(void) { return greet(2); }\n// greet\n#endif\n"
    write(root / sample.caller, sample.calling + skipped)
    assert left_out(box.chat().references(root / sample.library, symbol="greet"), root) == {
        (sample.caller, 5)
    }


# The files, and the place of the name `old` in the first. Each `old` in them must change.
WHOLE_RENAMES = {
    "an override beside new syntax": (
        [
            "class A:\n    def old(self): ...\n",
            "from m0 import A\ntype N = int\nclass B[T](A):\n    def old(self): ...\n",
        ],
        2,
    ),
    "a pattern": (["class D:\n    old: int\ndef f(d: D):\n    match d:\n        case D(old=1): ...\n"], 2),
    "a fallback": (
        ["def old(): ...\n", "try:\n    from m0 import old\nexcept ImportError:\n    def old(): ...\n"],
        1,
    ),
    "a parameter of an override": (
        [
            "class A:\n    def f(self, old): ...\n",
            "from m0 import A\nclass B(A):\n    def f(self, old):\n        return old\nB().f(old=1)\n",
        ],
        2,
    ),
}


@pytest.mark.everyday("ty")
@python
def test_python_names_that_a_server_passes_over_change_too(box, server):
    root, chat = project_for(box, server, {}), box.chat()
    for kind, (texts, line) in WHOLE_RENAMES.items():
        paths = [write(root / f"m{number}.py", text) for number, text in enumerate([*texts, ""][:2])]
        chat.rename(paths[0], line, symbol="old", new_name="new", apply=True)
        assert [path.read_text() for path in paths[: len(texts)]] == [
            t.replace("old", "new") for t in texts
        ], kind


def test_a_module_a_name_from_a_library_and_a_key_are_not_renamed_by_halves(box):
    text = "import library\nfrom pathlib import Path\nfrom typing import TypedDict\n"
    text += "class T(TypedDict):\n    key: int\ndef f(t: T):\n    return t['key'], library.greet, Path\n"
    root, chat = real_project(box, "ty"), box.chat()
    file = write(root / "a.py", text)
    for line, symbol, complaint in (
        (1, "library", "Use move"),
        (2, "Path", "declared in"),
        (5, "key", r"a\.py:7"),
    ):
        with pytest.raises(lspfleet.FleetError, match=complaint):
            chat.rename(file, line, symbol=symbol, new_name="new", apply=True)
    assert file.read_text() == text


@pytest.mark.everyday("tsc")
@typescript
def test_a_require_and_an_alias_that_the_server_does_not_follow_are_renamed_or_named(box, server):
    options = {"allowJs": True, "noEmit": True, "module": "preserve", "paths": {"@/*": ["./src/*"]}}
    sources = {
        "tsconfig.json": {"compilerOptions": options, "include": ["src"]},
        "src/a.ts": "export function total() {}\n",
        "src/c.js": 'const { total } = require("./a");\ntotal();\n',
        "test/a.test.ts": 'import { total } from "../src/a";\nimport { total as again } from "@/a";\n',
    }
    root = project_for(box, server, sources)
    change = box.chat().rename(root / "src/a.ts", 1, new_name="sum")
    assert "test/a.test.ts" in files(change.left_out, root)
    assert '+const { sum } = require("./a");\n-total();\n+sum();' in change.diff
