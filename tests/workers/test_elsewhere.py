"""Edits whose harm is hard to see from their text, against real servers."""

import json
import os

import pytest

from support.projects import PYTHON, SAMPLES, TYPESCRIPT, project_for, use_server
from support.sandbox import write
from support.tables import in_one_fleet, in_one_fleet_with

ATTRIBUTES = """\
class C:
    def __init__(self) -> None:
        (
            self.a,
            self.b,
        ) = 1, 2
"""
ENSURE = "export function ensure(x: unknown): asserts x {}\n"
NARROWED = {
    "check.ts": ENSURE,
    "env.ts": 'import { ensure } from "./check";\ndeclare const raw: string | null;\n'
    "ensure(raw);\nexport const url = raw;\n",
    "main.ts": 'import { url } from "./env";\nexport const n = url.length;\n',
}
RELATIVE = PYTHON.calling.replace("library", ".library")
OLD_FAULT = {"main.py": PYTHON.calling + PYTHON.fault}


def report_on(box, server, files, change):
    root = box.project("project", SAMPLES[server].config | files)
    use_server(box, server, root)
    with box.chat().edit(*(root / name for name in change)) as edit:
        for name, text in change.items():
            (root / name).unlink() if text is None else write(root / name, text)
    return edit.report


def calling(module):
    return TYPESCRIPT.calling.replace("./library", module)


def signature(library, caller, other_files=None, server="tsc"):
    """A case in which the library's function gains a parameter."""
    files = {library: TYPESCRIPT.good, "main.ts": caller} | (other_files or {})
    return server, files, {library: TYPESCRIPT.changed}


def replacing(old, new, path, files):
    return "ty" if path.endswith((".py", ".pyi")) else "tsc", files, {path: files[path].replace(old, new)}


def tsconfig(**options):
    return {"tsconfig.json": json.dumps({"compilerOptions": {"strict": True, **options}})}


def broken(report):
    return {each.path.rpartition("/")[2] for each in report.diagnostics + report.elsewhere}


FOUND = {
    "an attribute in a long tuple": (
        "ty",
        {"lib.py": ATTRIBUTES, "main.py": "from lib import C\nC().b\n"},
        {"lib.py": ATTRIBUTES.replace("self.b", "self.c")},
    ),
    "an import that becomes conditional": (
        "ty",
        {
            "lib.py": "import sys\nif sys.version_info < (3,):\n    pass\nimport os\n",
            "main.py": "from lib import os\n",
        },
        {"lib.py": "import sys\nif sys.version_info < (3,):\n    pass\n    import os\n"},
    ),
    "a call that adds to a list": replacing(
        "(1)",
        "('a')",
        "lib.py",
        {"lib.py": "A = []\nA.append(1)\n", "main.py": "from lib import A\nn: int = A[0]\n"},
    ),
    "a call that never returned": replacing(
        "NoReturn:",
        "None:",
        "lib.py",
        {
            "lib.py": "from typing import NoReturn\ndef die() -> NoReturn:\n    raise SystemExit\n",
            "env.py": "import os\nfrom lib import die\nURL = os.getenv('U')\nif URL is None:\n    die()\n",
            "main.py": "from env import URL\nURL.upper()\n",
        },
    ),
    "a package of stubs": replacing(
        "()",
        "(a)",
        "kit-stubs/__init__.pyi",
        {"kit-stubs/__init__.pyi": "def f(): ...\n", "main.py": "from kit import f\nf()\n"},
    ),
    "the project's own builtins": replacing(
        "()", "(a)", "__builtins__.pyi", {"__builtins__.pyi": "def f(): ...\n", "main.py": "f()\n"}
    ),
    "an import after a comment that ends like one": replacing(
        "()",
        "(a)",
        "kit/__init__.py",
        {
            "kit/__init__.py": "def f(): ...\n",
            "kit/a.py": "",
            "main.py": "# from here\nimport kit.a\nkit.f()\n",
        },
    ),
    "a submodule under another name for its package": replacing(
        "()",
        "(a)",
        "kit/a.py",
        {"kit/__init__.py": "", "kit/a.py": "def f(): ...\n", "main.py": "import kit as k, kit.a\nk.a.f()\n"},
    ),
    "a method that becomes abstract": replacing(
        "return 1",
        "raise NotImplementedError(\n            'no'\n        )",
        "lib.py",
        {
            "lib.py": "from typing import Protocol\nclass A(Protocol):\n"
            "    def f(self) -> int:\n        return 1\n",
            "main.py": "from lib import A\nclass B(A): ...\nB()\n",
        },
    ),
    "an attribute in a long with": replacing(
        "self.a",
        "self.b",
        "lib.py",
        {
            "lib.py": "class C:\n    def f(self) -> None:\n"
            "        with (\n            open('x') as self.a\n        ):\n            print()\n",
            "main.py": "from lib import C\nC().a\n",
        },
    ),
    "a list of names that replaces another": replacing(
        "+=",
        "=",
        "lib.py",
        {
            "lib.py": "__all__ = ['a']\na = b = 1\n__all__ += ['b']\n",
            "main.py": "from lib import *\nprint(a)\n",
        },
    ),
    "a caller in a nested project": (
        "ty",
        {"library.py": PYTHON.good, "demo/pyproject.toml": "", "demo/main.py": PYTHON.calling},
        {"library.py": PYTHON.changed},
    ),
    "an alias with a wildcard inside": signature(
        "parts/library/public.ts", calling("@/library"), tsconfig(paths={"@/*": ["./parts/*/public.ts"]})
    ),
    "the same in package.json": signature(
        "parts/cart/public.ts",
        calling("#parts/cart"),
        tsconfig(module="nodenext") | {"package.json": '{"imports": {"#parts/*": "./parts/*/public.ts"}}'},
    ),
    "an alias for the root's entry": signature(
        "index.ts", calling("@/index"), tsconfig(paths={"@/*": ["./*"]})
    ),
    "a folder with a dot in its name": signature("library.v2/index.ts", calling("./library.v2")),
    "a folder with the name of an entry": signature("pages/index/index.ts", calling("./pages/index")),
    "a folder whose manifest names another entry": signature(
        "kit/source/public.ts",
        calling("./kit"),
        {
            "package.json": '{"workspaces": ["kit"]}',
            "kit/package.json": '{"name": "tools", "types": "source/public.ts"}',
            "kit/index.ts": "export {};\n",
        },
    ),
    "a relative import through rootDirs": signature(
        "made/library.words.ts",
        calling("./library.words"),
        tsconfig(rootDirs=[".", "made"]) | {"library.ts": "export {};\n"},
    ),
    "a module with a platform's suffix": signature(
        "library.ios.ts",
        TYPESCRIPT.calling,
        tsconfig(moduleSuffixes=[".ios", ""]) | {"library.ts": TYPESCRIPT.good},
    ),
    "the source of a referenced project's output": signature(
        "kit/in/index.ts",
        calling("./kit/out"),
        {
            "package.json": "{}",
            "tsconfig.json": '{"files": ["main.ts"], "references": [{"path": "kit"}]}',
            "kit/tsconfig.json": '{"compilerOptions": {"composite": true, "rootDir": "in", "outDir": "out"}}',
            "kit/out/index.js": "export function greet(name) {}\n",
            "kit/out/index.d.ts": "export declare function greet(name: string): string;\n",
        },
        "typescript-language-server",
    ),
    "generated code in between": signature(
        "library.ts",
        calling("./made/api"),
        {
            ".gitignore": "made/\n",
            "api.ts": "export {};\n",
            "made/api.ts": 'export * from "./inner";\n',
            "made/inner.ts": 'export * from "../library";\n',
        },
    ),
    "the same in Python": (
        "ty",
        {
            ".gitignore": "made/\n",
            "library.py": PYTHON.good,
            "own/api.py": "",
            "made/api.py": "from library import greet\n",
            "main.py": PYTHON.calling.replace("library", "made.api"),
        },
        {"library.py": PYTHON.changed},
    ),
    "a dynamic import after its keyword in a string": signature(
        "library.ts", "export const route = ['import', import('./library').then((m) => m.greet('a'))];\n"
    ),
    "a dynamic import with comments": signature(
        "library.ts",
        "import(\n  /* a */ /* b */\n  // c\n  './library'\n).then((m) => m.greet('a'));\nexport {};\n",
    ),
    "a function between a regular expression and a comment": replacing(
        TYPESCRIPT.good,
        TYPESCRIPT.changed,
        "library.ts",
        {
            "library.ts": f"export const f = (s: string) => /\\/*$/.test(s);\n{TYPESCRIPT.good}/** End. */\n",
            "main.ts": TYPESCRIPT.calling,
        },
    ),
    "a call that asserted a type": replacing("ensure(raw);\n", "", "env.ts", NARROWED),
    "a function that asserted a type": replacing("asserts x", "void", "check.ts", NARROWED),
    "a call that adds to an array": replacing(
        "(1)",
        "('a')",
        "lib.ts",
        {
            "lib.ts": "const all = [];\nall.push(1);\nexport const list = all;\n",
            "main.ts": 'import { list } from "./lib";\nexport const numbers: number[] = list;\n',
        },
    ),
    "a module that is also a global namespace": replacing(
        "string",
        "number",
        "lib.d.ts",
        {
            "lib.d.ts": "export as namespace Lib;\nexport type Name = string;\n",
            "main.ts": 'export const name: Lib.Name = "a";\n',
        },
    ),
    "a script with an import in a comment": replacing(
        "string",
        "number",
        "all.ts",
        {
            "all.ts": "/*\nimport { a } from 'b';\n*/\ntype Name = string;\n",
            "main.ts": 'export const n: Name = "a";\n',
        },
    ),
    "a default export that hides unmarked declarations": replacing(
        "// end",
        "export default A;",
        "lib.d.ts",
        {
            "lib.d.ts": "export interface A {}\ninterface B {}\n// end\n",
            "main.ts": 'import type { B } from "./lib";\nexport let b: B;\n',
        },
    ),
    "the runtime that JSX imports": replacing(
        "string",
        "number",
        "ui/jsx-runtime.ts",
        tsconfig(jsx="react-jsx", jsxImportSource="@/ui", paths={"@/*": ["./*"]})
        | {
            "ui/jsx-runtime.ts": "export namespace JSX {\n"
            "  export type IntrinsicElements = { b: { a: string } };\n}\n",
            "main.tsx": 'export const element = <b a="x" />;\n',
        },
    ),
    "the last import of a file with globals": replacing(
        'import { a } from "./plugin";\n',
        "",
        "setup.ts",
        {
            "tsconfig.json": '{"files": ["main.ts"]}',
            "plugin.ts": "export const a = 1;\ndeclare global { const FLAG: 1 }\n",
            "setup.ts": 'import { a } from "./plugin";\nexport const b = 1;\n',
            "main.ts": 'import { b } from "./setup";\nexport const c = FLAG + b;\n',
        },
    ),
    "the last import of a package with globals": (
        "tsc",
        {
            "node_modules/kit/index.d.ts": "export const a: 1;\ndeclare global { const FLAG: 1 }\n",
            "lib.ts": 'import { a } from "kit";\nexport {};\n',
            "main.ts": "export const b = FLAG;\n",
        },
        {"lib.ts": "export {};\n"},
    ),
    "a module's own way to find attributes": replacing(
        "__getattr__ =",
        "lookup =",
        "lib.py",
        {
            "lib.py": "def find(name: str) -> int:\n    return 1\n__getattr__ = find\n",
            "main.py": "from lib import anything\n",
        },
    ),
    "a caller that git ignores": (
        "pyright",
        {".gitignore": "local/\n", "library.py": PYTHON.good, "local/main.py": PYTHON.calling},
        {"library.py": PYTHON.changed},
    ),
    "a generated caller that nothing imports": (
        "tsc",
        {".gitignore": "made/\n", "library.ts": TYPESCRIPT.good, "made/main.ts": calling("../library")},
        {"library.ts": TYPESCRIPT.changed},
    ),
    "an excluded file that a new import brings in": (
        "tsc",
        {
            "tsconfig.json": '{"include": ["src"]}',
            "attic/main.ts": TYPESCRIPT.fault,
            "src/entry.ts": "export {};\n",
        },
        {"src/entry.ts": 'export * from "../attic/main";\n'},
    ),
    "a new import whose globals hide the old ones": (
        "tsc",
        {
            "node_modules/kit/index.d.ts": "export const a: 1;\n"
            "declare global { function parseInt(text: string): bigint }\n",
            "lib.ts": "export {};\n",
            "main.ts": 'export const count: number = parseInt("1");\n',
        },
        {"lib.ts": 'export { a } from "kit";\n'},
    ),
    "a module that moves away from what it imports": (
        "ty",
        {"kit/__init__.py": "", "kit/library.py": PYTHON.good, "kit/main.py": RELATIVE},
        {"kit/main.py": None, "other/main.py": RELATIVE},
    ),
    "an alias from the base of a config": signature(
        "kit/library.ts",
        calling("@kit"),
        {
            "tsconfig.json": '{"extends": "./shared.json"}',
            "shared.json": '{"compilerOptions": {"paths": {"@kit": ["./kit/library.ts"]}}}',
        },
    ),
}


@pytest.mark.everyday("ty", "tsc")
@in_one_fleet_with(
    "an alias with a wildcard inside",
    "generated code in between",
    "a package of stubs",
    "a caller in a nested project",
    "a module that moves away from what it imports",
)
@pytest.mark.parametrize(("server", "files", "change"), FOUND.values(), ids=FOUND)
def test_the_broken_file_is_found(box, server, files, change):
    report = report_on(box, server, files, change)
    assert report.elsewhere_complete and broken(report) & {"main.py", "main.ts", "main.tsx"}, report


def test_a_caller_that_imports_through_a_link_is_found(box):
    box.project("project", {}).joinpath("library.py").symlink_to("real.py")
    files = {"real.py": PYTHON.good, "main.py": PYTHON.calling}
    assert broken(report_on(box, "ty", files, {"real.py": PYTHON.changed})) == {"main.py"}


THROUGH_A_LINK = {
    "to the file": ("library.ts", "kit/real.ts", signature("kit/real.ts", TYPESCRIPT.calling)),
    "to its folder": ("link", "kit", signature("kit/real.ts", calling("./link/real"))),
    "and an alias": (
        "link",
        "kit",
        signature("kit/index.ts", calling("@kit"), tsconfig(paths={"@kit": ["./link/index.ts"]})),
    ),
    "and out of it again": (
        "link",
        "deep/kit",
        signature(
            "library.ts",
            calling("./link/api"),
            {"deep/kit/api.ts": 'export * from "../library";\n', "deep/library.ts": TYPESCRIPT.good},
        ),
    ),
}


@pytest.mark.everyday("to the file")
@pytest.mark.parametrize(("link", "target", "case"), THROUGH_A_LINK.values(), ids=THROUGH_A_LINK)
def test_a_relative_import_is_followed_through_a_link(box, link, target, case):
    box.project("project", {}).joinpath(link).symlink_to(target)
    assert broken(report_on(box, *case)) == {"main.ts"}


NEVER_CLEAN = {
    "a folder that becomes a package": (
        "ty",
        {"tests/library.py": PYTHON.good, "tests/main.py": PYTHON.calling},
        {"tests/__init__.py": ""},
    ),
    "a module that hides a package": (
        "ty",
        {"main.py": "from email.message import Message\n"},
        {"email.py": ""},
    ),
    "a stub that hides its module": (
        "ty",
        {"library.py": PYTHON.good, "main.py": PYTHON.calling},
        {"library.pyi": "other: int\n"},
    ),
    "a module that becomes a package behind a star": (
        "ty",
        {"library.py": "from impl import *\n", "impl.py": PYTHON.good, "main.py": PYTHON.calling},
        {"impl.py": None, "impl/__init__.py": "other = 1\n"},
    ),
    "a module behind a star that loses a name as it moves": (
        "ty",
        {"library.py": "from impl import *\n", "impl.py": PYTHON.good, "main.py": PYTHON.calling},
        {"impl.py": None, "core.py": "other = 1\n", "library.py": "from core import *\n"},
    ),
    "the same in TypeScript": (
        "typescript-language-server",
        {
            "library.ts": 'export * from "./impl";\n',
            "impl.ts": TYPESCRIPT.good,
            "main.ts": TYPESCRIPT.calling,
        },
        {"impl.ts": None, "core.ts": "export const other = 1;\n", "library.ts": 'export * from "./core";\n'},
    ),
    "a caller in a nested project with a search path of its own": (
        "ty",
        {
            "libs/library.py": PYTHON.good,
            "api/pyproject.toml": '[tool.ty.environment]\nextra-paths = ["../libs"]\n',
            "api/main.py": PYTHON.calling,
        },
        {"libs/library.py": PYTHON.changed},
    ),
    "a caller in UTF-16": (
        "tsc",
        {"library.ts": TYPESCRIPT.good, "main.ts": TYPESCRIPT.calling.encode("utf-16")},
        {"library.ts": TYPESCRIPT.changed},
    ),
    "a config that changes with the source": (
        "tsc",
        {"tsconfig.json": '{"compilerOptions": {"strict": false}}', "lib.ts": "export const f = (x) => x;\n"},
        {**TYPESCRIPT.config, "lib.ts": "// now strict\nexport const f = (x) => x;\n"},
    ),
}


@pytest.mark.all_servers
@in_one_fleet
@pytest.mark.parametrize(("server", "files", "change"), NEVER_CLEAN.values(), ids=NEVER_CLEAN)
def test_what_cannot_be_judged_is_not_called_clean(box, server, files, change):
    report = report_on(box, server, files, change)
    assert not report.clean and report.text()


@pytest.mark.all_servers
def test_a_deletion_hides_nothing_when_only_the_importer_was_checked_before(box):
    files = {"library.py": "from impl import *\n", "impl.py": PYTHON.good, "main.py": PYTHON.calling}
    root, chat = box.project("project", PYTHON.config | files), box.chat()
    assert chat.check(root / "library.py", root / "impl.py").clean
    with chat.edit(root / "impl.py") as edit:
        (root / "impl.py").unlink()
    assert "main.py" in broken(edit.report) or not edit.report.elsewhere_complete


@pytest.mark.everyday("tsc")
@pytest.mark.parametrize("server", ["typescript-language-server", "tsc"])
def test_a_deleted_module_names_the_callers_behind_a_star_and_is_then_gone(box, server):
    files = {"library.ts": 'export * from "./impl";\n', "impl.ts": TYPESCRIPT.good}
    report = report_on(box, server, files | {"main.ts": TYPESCRIPT.calling}, {"impl.ts": None})
    assert broken(report) == {"library.ts", "main.ts"}
    chat, root = box.chat("later"), box.folder / "project"
    assert broken(chat.check(root / "main.ts")) == {"main.ts"}
    write(root / "impl.ts", TYPESCRIPT.good)
    assert chat.check(root / "main.ts").clean


HARMLESS = {
    "a new module with a common name": (
        {"shop/cart.py": "from absent.db import models\n"},
        {"blog/models.py": "x = 1\n"},
    ),
    "a move of a module with a common name": (
        {"shop/cart.py": "from absent.db import models\n", "a/models.py": "x = 1\n"},
        {"a/models.py": None, "b/models.py": "x = 1\n"},
    ),
    "a rename whose importer has an old error in its use of it": (
        {"library.py": PYTHON.good, "main.py": PYTHON.calling.replace("message", "message: int")},
        {
            "library.py": None,
            "core.py": PYTHON.good,
            "main.py": PYTHON.calling.replace("message", "message: int").replace("library", "core"),
        },
    ),
    "a rename of a module with an old error behind a relative import": (
        {"kit/__init__.py": "", "kit/library.py": PYTHON.good, "kit/a.py": RELATIVE + "greet()\n"},
        {"kit/a.py": None, "kit/b.py": RELATIVE + "greet()\n"},
    ),
    "a rename whose importer has an old error": (
        {"library.py": PYTHON.good, **OLD_FAULT},
        {
            "library.py": None,
            "core.py": PYTHON.good,
            "main.py": OLD_FAULT["main.py"].replace("library", "core"),
        },
    ),
}


@pytest.mark.all_servers
@in_one_fleet
@pytest.mark.parametrize("server", ["ty", "pyright"])
@pytest.mark.parametrize(("files", "change"), HARMLESS.values(), ids=HARMLESS)
def test_a_harmless_edit_beside_an_old_error_is_clean(box, server, files, change):
    report = report_on(box, server, files, change)
    assert report.clean, report.text()


def test_only_an_edit_that_is_not_private_asks_about_other_files(box):
    box.configure(languages={"python": {"servers": ["mock"]}})
    root, chat = box.project("a", {"library.py": PYTHON.good, "main.py": PYTHON.calling}), box.chat()
    for text, opened in (PYTHON.good.replace("return name", "return name * 2"), 1), (PYTHON.changed, 2):
        with chat.edit(root / "library.py") as edit:
            write(root / "library.py", text)
        assert edit.report.clean and len(box.records("textDocument/didOpen")) == opened


@pytest.mark.everyday("ty")
@pytest.mark.parametrize("server", ["ty", "tsc", "pyright", "typescript-language-server"])
def test_what_the_checkers_command_line_passes_over_is_not_blamed(box, server):
    sample = SAMPLES[server]
    configs = {
        "pyproject.toml": '[tool.ty.src]\nexclude = ["old_*"]\n',
        "pyrightconfig.json": '{"exclude": ["old_*"], /* why */}',
        "tsconfig.json": '{"exclude": ["old_*"]}',
    }
    files = {sample.library: sample.good} | {f"{age}{sample.caller}": sample.calling for age in ("", "old_")}
    report = report_on(box, server, configs | files, {sample.library: sample.changed})
    assert (broken(report), report.elsewhere_complete) == ({sample.caller}, True)


def test_a_notebook_is_reported_at_its_line_and_cell(box):
    cells = [
        {"cell_type": "markdown", "metadata": {}, "source": ["greet()"]},
        {"cell_type": "code", "metadata": {}, "outputs": [], "source": PYTHON.calling.splitlines(True)},
    ]
    text = json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}, indent=1)
    report = report_on(
        box, "ty", {"library.py": PYTHON.good, "a.ipynb": text}, {"library.py": PYTHON.changed}
    )
    [error] = report.elsewhere
    assert "message = greet" in text.split("\n")[error.line - 1] and error.message.startswith("cell 2: ")


def test_a_nested_project_with_its_own_dependencies_costs_no_caveat(box):
    files = {"library.py": PYTHON.good, "demo/pyproject.toml": "", "demo/main.py": "import absent\n"}
    report = report_on(box, "ty", files, {"library.py": PYTHON.changed})
    assert report.clean and not report.text()


@pytest.mark.everyday("away from its import", "with an old error", "with ty")
@pytest.mark.parametrize(
    ("server", "text", "target", "verdict"),
    [
        pytest.param("ty", RELATIVE, "other/a.py", "other/a.py:1:", id="away from its import"),
        pytest.param("ty", RELATIVE + "greet()\n", "kit/b.py", "", id="with an old error"),
        pytest.param("ty", "", "kit/b.py", "main.py:1:", id="with ty"),
        pytest.param("pyright", "", "kit/b.py", "main.py:1:", id="with pyright"),
    ],
)
def test_a_move_with_no_sweep_before_it_is_judged_against_a_copy(box, server, text, target, verdict):
    files = {"kit/__init__.py": "", "kit/library.py": PYTHON.good, "kit/a.py": text or PYTHON.good}
    root = project_for(box, server, files | ({} if text else {"main.py": "from kit.a import greet\n"}))
    chat, old, new = box.chat(), root / "kit/a.py", root / target
    chat.before_edit(old)
    chat.before_edit(new)
    os.renames(old, new)
    said = chat.after_edit(old, new).text()
    assert (verdict in said and said.startswith("This edit introduced 1 error")) if verdict else not said


def test_a_caveat_about_a_files_errors_is_news_again_when_those_differ(box):
    stubs = {f"{name}.pyi": "def greet(name: str) -> str: ...\n" for name in ("one", "two")}
    files = {"one.py": PYTHON.changed, "two.py": PYTHON.changed, "main.py": "import one, two\n"} | stubs
    root, chat = project_for(box, "ty", files), box.chat()
    for name in ("one", "two", "one"):
        write(root / f"{name}.pyi", stubs["one.pyi"])
        write(root / "main.py", f"import {name}\n{name}.greet('you')\n")
        with chat.edit(root / f"{name}.pyi") as edit:
            (root / f"{name}.pyi").unlink()
        write(root / f"{name}.py", PYTHON.changed.replace("times", "copies"))
        assert "main.py" in edit.report.text()


@pytest.mark.everyday("ty")
@pytest.mark.parametrize("server", ["ty", "tsc"])
def test_a_nested_worktree_is_not_blamed(box, server):
    sample = SAMPLES[server]
    files = {sample.library: sample.good, sample.caller: sample.calling}
    files[f"tree/other_{sample.caller}"] = sample.calling.replace("./", "../")
    files["tree/.git"] = "gitdir: ../.git/worktrees/tree\n"
    report = report_on(box, server, files, {sample.library: sample.changed})
    assert (broken(report), report.elsewhere_complete) == ({sample.caller}, True)
