"""Which files a sweep asks about: all that an edit can break, and few others."""

import ast
import os
import re

import pytest

from support.projects import project_for, workspace
from support.runs import sh
from support.sandbox import SERVERS, write
from support.tables import in_one_fleet, in_one_fleet_with

TYPESCRIPT_SERVERS = ["tsc", "typescript-language-server"]


def after(box, server, files, path, old, new):
    """The files that the edit broke, and those that were asked about. A text of None is no file."""
    box.configure(log_level="debug")
    root = project_for(box, server, files)
    return edited(box, root, path, old, new)


def edited(box, root, path, old, new):
    file = root / path
    with box.chat(str(box.folder)).edit(file) as edit:
        if new is None:
            file.unlink()
        else:
            assert old is None or old in file.read_text()
            write(file, new if old is None else file.read_text().replace(old, new))
    report = edit.report
    assert report.elsewhere_complete, report.text()
    log = "".join(each.read_text() for each in box.home.glob("logs/worker-*.log"))
    swept = (path for each in re.findall(r"has judged: (.*)", log) for path in ast.literal_eval(each))
    asked = {os.path.relpath(each, root) for each in swept if each.startswith(f"{root}/")}
    return {os.path.relpath(each.path, root) for each in report.diagnostics + report.elsewhere}, asked - {
        path
    }


def tsconfig(**options):
    usual = {"strict": True, "lib": ["es2015"], "target": "es2015", "module": "preserve", "types": []}
    return {"compilerOptions": usual | options}


def case(name, *fields):
    return pytest.param(*fields, id=name)


LIBRARY = """\
export interface Props { size: number }
export const bump = (n: number) => n + 1;
export function draw(props: Props) { return props.size > 1; }
"""
PROJECT = {
    "tsconfig.json": tsconfig(),
    "library.ts": LIBRARY,
    "index.ts": 'export * from "./library";\n',
    "bumps.ts": 'import { bump } from "./index";\nexport const two = () => bump(1);\n',
    "draws.ts": 'import { draw } from "./index";\nexport const view = () => draw({ size: 1 });\n',
    "app.ts": 'import { two } from "./bumps";\nimport { view } from "./draws";\ntwo().toFixed(); view();\n',
    "app.test.ts": 'import { two } from "./bumps";\nconst run = () => two() + 1;\n',
}


@pytest.mark.everyday(*TYPESCRIPT_SERVERS)
@in_one_fleet_with("a body that keeps its type", "an inferred type that goes on")
@pytest.mark.parametrize("server", TYPESCRIPT_SERVERS)
@pytest.mark.parametrize(
    ("path", "old", "new", "broken", "asked"),
    [
        case("a body that keeps its type", "library.ts", "n + 1", "n + 2", "", ""),
        case("a test", "app.test.ts", "+ 1", "+ 2", "", ""),
        case("a new test", "new.test.ts", None, 'import { bump } from "./library";\nbump(1);\n', "", ""),
        case("a deleted test", "app.test.ts", None, None, "", ""),
        case(
            "a new export",
            "library.ts",
            "export const",
            "export const b = [1];\nexport const",
            "",
            "index.ts",
        ),
        case(
            "a new import",
            "draws.ts",
            "export",
            'import { bump } from "./library";\nbump(1);\nexport',
            "",
            "",
        ),
        case(
            "a required property", "library.ts", "number }", "number; a: 1 }", "draws.ts", "index.ts draws.ts"
        ),
        case(
            "an inferred type that goes on",
            *("library.ts", "n + 1", "`${n}`", "app.ts", "index.ts bumps.ts app.ts app.test.ts"),
        ),
    ],
)
def test_typescript_asks_only_about_the_users_of_what_changed(box, server, path, old, new, broken, asked):
    assert after(box, server, PROJECT, path, old, new) == (set(broken.split()), set(asked.split()))


# In each, an edit of a.ts breaks c.ts, though its declaration output may stay as it is.
THROUGH_B = 'import { a } from "./a";\nexport const b = a;\n'
USE_B = 'import { b } from "./b";\n'
SAFE = "class Safe { private secret = 1; }\nexport const a = new Safe();\n"
TRAPS = [
    case("a private member", {"a.ts": SAFE, "c.ts": USE_B + 'b["secret"].toFixed();'}, "= 1", "= ''"),
    case(
        "a private member by a constant",
        {
            "a.ts": SAFE,
            "keys.ts": 'export const KEY = "secret";',
            "c.ts": USE_B + 'import { KEY } from "./keys";\nb[KEY].toFixed();',
        },
        *("= 1", "= ''"),
    ),
    case(
        "a private member of a generic class",
        {
            "a.ts": "type Held<T> = unknown;\nexport class Box<T> { private held!: Held<T>; }\n"
            "export const a = new Box<string>();",
            "c.ts": USE_B + 'import { Box } from "./a";\nexport const c: Box<number> = b;',
        },
        *("= unknown", "= T"),
    ),
    case(
        "an internal export",
        {
            "tsconfig.json": tsconfig(declaration=True, stripInternal=True),
            "a.ts": "/** @internal */\nexport const a = [1];\n",
            "c.ts": USE_B + "b[0].toFixed();",
        },
        *("[1]", "['']"),
    ),
    case(
        "a namespace that loses its only value",
        {
            "a.ts": "export const a = 1;\nexport namespace N { export type T = 1; const hidden = 1; }",
            "c.ts": 'import { N } from "./a";\nN;',
        },
        *("const hidden = 1;", ""),
    ),
    case(
        "a removed global",
        {"a.ts": "export const a = 1;\ndeclare global { var g: number; }", "c.ts": "export const c = g;"},
        *("declare global { var g: number; }", ""),
    ),
    case(
        "a global that names a changed class",
        {
            "a.ts": "export class A { size = 1; }\nexport const a = 1;",
            "globals.ts": 'import { A } from "./a";\ndeclare global { var g: A; }',
            "c.ts": "export const c = g.size.toFixed();",
        },
        *("size = 1", "size = ''"),
    ),
    case(
        "a script that becomes a module",
        {"a.ts": "const shared = 1;", "b.ts": "export {};", "c.ts": "export const c = shared;"},
        *("const", "export const"),
    ),
    case(
        "a clash with an augmentation",
        {"a.ts": "export const a = 1;", "c.ts": 'import "./a";\ndeclare module "./a" { export const x: 1; }'},
        *("a = 1", "a = 1, x = 2"),
    ),
    case(
        "output that fails",
        {"a.ts": "export const a = class { private p = 1; q = 1; };", "c.ts": USE_B + "new b().q.toFixed();"},
        *("q = 1", "q = ''"),
    ),
    case(
        "output that is cut short",
        {
            "a.ts": "type Deep<T, N extends 0[] = []> = N['length'] extends 14 ? T : "
            "{ d: Deep<T, [...N, 0]> };\n"
            "declare function deep<T>(value: T): Deep<T>;\nexport const a = deep([1]);",
            "c.ts": USE_B + f"b{'.d' * 14}[0].toFixed();",
        },
        *("[1]", "['']"),
    ),
    case(
        "an assertion that loses its annotation",
        {
            "a.ts": "export const a: (x: unknown) => asserts x = (x: unknown): asserts x => {};",
            "c.ts": 'import { a } from "./a";\na(1);',
        },
        *(": (x: unknown) => asserts x", ""),
    ),
    case(
        "a literal that no longer widens",
        {
            "a.ts": "export const a = Math.random() ? 'x' : 'y';",
            "c.ts": 'import { a } from "./a";\nlet c = a;\nc = "z";',
        },
        *("'x' : 'y'", "'x' as const : 'y' as const"),
    ),
    case(
        "a type that only the output imports",
        {
            "a.ts": "export interface A { size: number }",
            "maker.ts": 'import { A } from "./a";\nexport declare function make(): A;',
            "b.ts": 'import { make } from "./maker";\nexport const b = make();',
            "c.ts": USE_B + "b.size.toFixed();",
        },
        *("number", "string"),
    ),
    case(
        "a renamed default through a namespace",
        {
            "a.ts": "export default function () { return [1]; }",
            "b.ts": 'export * as b from "./between";',
            "between.ts": 'export { default as other } from "./a";',
            "c.ts": USE_B + "b.other()[0].toFixed();",
        },
        *("[1]", "['']"),
    ),
    case(
        "a dynamic import",
        {"a.ts": "export const a = [1];", "c.ts": 'export const c = import("./a").then((m) => m.a[0] * 2);'},
        *("[1]", "['']"),
    ),
    case(
        "an import that takes globals with it",
        {
            "tsconfig.json": tsconfig() | {"include": ["*.ts"]},
            "more/globals.ts": "export const m = 1;\ndeclare global { var g: 1; }",
            "a.ts": 'import { m } from "./more/globals";\nexport const a = 1;',
            "c.ts": "export const c = g;",
        },
        *('import { m } from "./more/globals";', ""),
    ),
    case(
        "a star that goes",
        {
            "a.ts": 'export * from "./inner";',
            "inner.ts": "export const a = 1;",
            "b.ts": 'export * from "./a";',
        }
        | {"c.ts": 'import { a } from "./b";\na;'},
        *('* from "./inner"', "{}"),
    ),
    case(
        "a global namespace with exports",
        {
            "a.ts": "export interface User { id: number }\nexport const a = 1;",
            "web.d.ts": 'declare namespace Web {\n  export interface Request { user: import("./a").User }\n}',
            "c.ts": "export const c = (request: Web.Request) => request.user.id.toFixed();",
        },
        *("id: number", "id: string"),
    ),
    case(
        "an import that is a comment beside it",
        {f"{name}.ts": '// import { a } from "./a";\nexport {};' for name in "bdefghijk"}
        | {"a.ts": "export const a = 1;", "c.ts": 'import { a } from "./a";\na;'},
        *("a = 1", "other = 1"),
    ),
    case(
        "an import after a string that ends in its keyword",
        {
            "a.ts": "export const a = [1];",
            "c.ts": 'export const c = ["/import", import("./a").then((m) => m.a[0] * 2)];',
        },
        *("[1]", "['']"),
    ),
    case(
        "a type that is no longer exported",
        {
            "tsconfig.json": tsconfig(declaration=True),
            "a.ts": "interface P { p: 1 }\ndeclare function a(): P;\nexport { a, type P };",
            "c.ts": 'import { a } from "./a";\nexport const c = a();',
        },
        *(", type P", ""),
    ),
    case(
        "JavaScript in between",
        {
            "tsconfig.json": tsconfig(allowJs=True, noEmit=True),
            "a.ts": "export const a = [1];",
            "b.ts": 'export * from "./plain";',
            "plain.js": THROUGH_B,
            "c.ts": USE_B + "b[0].toFixed();",
        },
        *("[1]", "['']"),
    ),
    case(
        "a second program with stricter options",
        {
            "tsconfig.json": tsconfig(strict=False) | {"include": ["*.ts"]},
            "strict/tsconfig.json": tsconfig(),
            "strict/main.ts": 'import "../c";',
            "a.ts": "export const a = () => (Math.random() ? 1 : 2);",
            "c.ts": USE_B + "b().toFixed();",
        },
        *(": 2", ": null"),
    ),
]


@pytest.mark.everyday("tsc")
@in_one_fleet
@pytest.mark.parametrize("server", TYPESCRIPT_SERVERS)
@pytest.mark.parametrize(("files", "old", "new"), TRAPS)
def test_what_declaration_output_hides_is_found(box, server, files, old, new):
    usual = {"tsconfig.json": tsconfig(), "b.ts": THROUGH_B}
    broken, _ = after(box, server, usual | files, "a.ts", old, new)
    assert "c.ts" in broken


@pytest.mark.everyday("tsc")
@in_one_fleet
@pytest.mark.parametrize("server", TYPESCRIPT_SERVERS)
@pytest.mark.parametrize(
    ("path", "new"),
    [case("a rival", "a.ts", "export const a = [''];"), case("a deletion", "a/index.ts", None)],
)
def test_a_file_that_comes_or_goes_changes_where_an_import_leads(box, server, path, new):
    files = {
        "tsconfig.json": tsconfig(),
        "a/index.ts": "export const a = [1];",
        "b.ts": THROUGH_B,
        "c.ts": USE_B + "b.map((each) => each.toFixed());",
    }
    assert "c.ts" in after(box, server, files, path, None, new)[0]


@pytest.mark.everyday("tsc")
@pytest.mark.parametrize("server", TYPESCRIPT_SERVERS)
def test_an_import_of_a_referenced_projects_output_leads_to_its_source(box, server):
    files = {
        "packages/lib/tsconfig.json": tsconfig(composite=True, outDir="dist", rootDir="src"),
        "packages/lib/src/index.ts": "export const a = [1];",
        "packages/app/tsconfig.json": tsconfig() | {"references": [{"path": "../lib"}]},
        "packages/app/src/use.ts": 'import { a } from "lib";\na[0].toFixed();',
    }
    root = workspace(box, server, files, types="dist/index.d.ts")
    with box.chat().edit(file := root / "packages/lib/src/index.ts") as edit:
        write(file, "export const a = [''];")
    assert [each.path for each in edit.report.elsewhere] == [f"{root}/packages/app/src/use.ts"]


def test_a_default_import_may_be_the_whole_of_a_declaration_file(box):
    files = {"a.d.ts": "export function get(id: number): void;", "c.ts": 'import a from "./a";\na.get(1);'}
    assert after(box, "tsc", files | {"tsconfig.json": tsconfig()}, "a.d.ts", "number", "string")[0] == {
        "c.ts"
    }


def test_a_new_module_may_hide_a_package_of_its_name(box):
    files = {"kit/a.py": "def f(): ...\n", "c.py": "from kit.a import f\n"}
    assert after(box, "ty", files, "kit.py", None, "")[0] == {"c.py"}


PACKAGE = {
    "kit/__init__.py": "",
    "kit/core.py": "def size():\n    return 1\n\n\ndef name() -> str:\n    return ''\n",
    "kit/middle.py": "from .core import (  # both (of them)\n    size,\n    name,\n)\n\nlabel = name()\n",
    "kit/apart.py": "from kit import helpers\n\nprint(helpers)\n",
    "kit/helpers.py": "",
    "main.py": "import kit.middle\n\nprint(kit.middle.label.upper())\n",
    "test_main.py": "import main\n\n\ndef test():\n    assert main\n",
}


@pytest.mark.everyday("ty", "pyright")
@in_one_fleet_with("a changed type")
@pytest.mark.parametrize("server", ["ty", "pyright"])
@pytest.mark.parametrize(
    ("path", "old", "new", "broken", "asked"),
    [
        case("a test", "test_main.py", "assert main", "print(main)", "", ""),
        case("a new file", "script.py", None, "import kit.core\n", "", ""),
        case("a new function", "kit/core.py", "def size", "def area():\n    return 2\n\n\ndef size", "", ""),
        case("a new import", "kit/core.py", "def size", "import os\n\n\ndef size", "", ""),
        case(
            "a changed type",
            *("kit/core.py", "str:\n    return ''", "int:\n    return 1"),
            *("main.py", "kit/middle.py main.py test_main.py"),
        ),
    ],
)
def test_python_asks_only_about_the_files_that_can_reach_an_edit(box, server, path, old, new, broken, asked):
    assert after(box, server, PACKAGE, path, old, new) == (set(broken.split()), set(asked.split()))


NUMBER = "def f() -> int:\n    return 1\n"
RETYPED = "int:\n    return 1", "str:\n    return ''"
ADDED = "y = 1\n", "y = 1\n\n\ndef len() -> None: ...\n"
CALL = "\nf().bit_length()\n"


@pytest.mark.everyday("ty")
@in_one_fleet
@pytest.mark.parametrize("server", ["ty", "pyright"])
@pytest.mark.parametrize(
    ("files", "old", "new"),
    [
        case("a star", {"b.py": "from kit.a import *", "c.py": "from b import f" + CALL}, *RETYPED),
        case("a line that goes on", {"c.py": "from kit \\\n  . a \\\n  import f" + CALL}, *RETYPED),
        case("a stub", {"b.pyi": "from kit.a import f as f", "c.py": "from b import f" + CALL}, *RETYPED),
        case(
            "a submodule that another file imports",
            {"kit/__init__.py": "from . import a", "c.py": "import kit\nf = kit.a.f" + CALL},
            *RETYPED,
        ),
        case(
            "an ignored folder in between",
            {
                ".gitignore": "made\n",
                "made/b.py": "from kit.a import f",
                "c.py": "from made.b import f" + CALL,
            },
            *RETYPED,
        ),
        case(
            "a new name that hides a builtin",
            {"kit/a.py": "y = 1\n", "b.py": "from kit.a import *", "c.py": "from b import *\nlen('')"},
            *ADDED,
        ),
        case(
            "a new name that was unknown",
            {
                "kit/a.py": "y = 1\n",
                "b.py": "import kit.a\ng = kit.a.len",
                "c.py": "from b import g\ng('')",
            },
            *ADDED,
        ),
    ],
)
def test_every_way_to_reach_a_module_is_followed(box, server, files, old, new):
    usual = {"kit/__init__.py": "", "kit/a.py": NUMBER}
    broken, _ = after(box, server, usual | files, "kit/a.py", old, new)
    assert "c.py" in broken


@pytest.mark.everyday("ty")
@pytest.mark.parametrize("server", ["ty", "pyright"])
def test_an_installed_package_can_hand_the_projects_types_back(box, server):
    files = {"kit/__init__.py": NUMBER, "c.py": "from plugin import f" + CALL, ".gitignore": ".venv\n"}
    root = project_for(box, server, files)
    sh(root, "python -m venv --without-pip .venv")
    [site] = root.glob(".venv/lib/*/site-packages")
    write(site / "plugin/__init__.py", "from kit import f as f\n")
    write(site / "plugin-1.dist-info/METADATA", "Name: plugin\nRequires-Dist: Kit>=1\n")
    write(site / "plugin-1.dist-info/RECORD", "plugin/__init__.py,,\n")
    assert edited(box, root, "kit/__init__.py", *RETYPED)[0] == {"c.py"}


def test_a_star_import_reaches_the_submodules_that_a_package_lists(box):
    files = {
        "kit/__init__.py": "__all__ = ['a']",
        "kit/a.py": NUMBER,
        "c.py": "from kit import *\nf = a.f" + CALL,
    }
    assert after(box, "pyright", files, "kit/a.py", *RETYPED)[0] == {"c.py"}


@pytest.mark.all_servers
@pytest.mark.parametrize(
    ("old", "new", "broken"), [("= 1", "= 2", set()), ("label: string", "label: number", {"Page.vue"})]
)
def test_a_component_affects_its_users_only_if_its_type_changes(box, old, new, broken):
    script = '<script setup lang="ts">\n{}\n</script>\n<template>{}</template>\n'.format
    files = {
        "tsconfig.json": tsconfig(skipLibCheck=True, lib=["es2022", "dom"]),
        "package.json": {"dependencies": {"vue": "3"}},
        "Card.vue": script("defineProps<{ label: string }>();\nconst size = 1;", "{{ size }}"),
        "Page.vue": script('import Card from "./Card.vue";', '<Card label="one" />'),
        "apart.ts": "export {};",
    }
    box.configure(log_level="debug")
    root = project_for(box, "typescript-language-server", files)
    (root / "node_modules").symlink_to(SERVERS / "frameworks/vue/node_modules")
    assert edited(box, root, "Card.vue", old, new) == (broken, broken)
