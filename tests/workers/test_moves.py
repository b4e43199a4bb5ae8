"""Moving files and folders with their imports, against the real servers."""

import json
import os

import pytest

import lspfleet
from support.projects import project_for, real_project, texts_in, workspace
from support.sandbox import write
from support.tables import in_one_fleet

python = pytest.mark.parametrize("server", ["ty", "pyright"])
typescript = pytest.mark.parametrize("server", ["typescript-language-server", "tsc"])

PACKAGE = {
    "shop/__init__.py": "",
    "shop/tax.py": "rate = 1\n",
    "shop/sums.py": "from .tax import rate\n\ntotal = rate\nwrong: str = 1\n",
    "shop/core/__init__.py": "",
}
# By file, an import of shop/sums.py. Then the same once that has gone to each of the targets.
IMPORTS = {
    "a.py": (
        "from shop.sums import total",
        "from shop.totals import total",
        "from shop.core.sums import total",
        "from sums import total",
    ),
    "b.py": (
        "import shop.sums; shop.sums.total",
        "import shop.totals; shop.totals.total",
        "import shop.core.sums; shop.core.sums.total",
        "import sums; sums.total",
    ),
    "c.py": (
        "from shop import sums; sums.total",
        "from shop import totals; totals.total",
        "from shop.core import sums; sums.total",
        "import sums; sums.total",
    ),
    "d.py": (
        "import shop.sums as s",
        "import shop.totals as s",
        "import shop.core.sums as s",
        "import sums as s",
    ),
    "e.py": (
        "from shop import sums; totals = 1",
        "from shop import totals as sums; totals = 1",
        "from shop.core import sums; totals = 1",
        "import sums; totals = 1",
    ),
    "f.py": (
        "from shop import tax, sums",
        "from shop import tax, totals",
        "from shop.core import sums\nfrom shop import tax",
        "import sums\nfrom shop import tax",
    ),
    "shop/g.py": ("from . import sums", "from . import totals", "from .core import sums", "import sums"),
    "shop/core/h.py": (
        "from ..sums import *",
        "from ..totals import *",
        "from .sums import *",
        "from sums import *",
    ),
}
TARGETS = {"shop/totals.py": "from .tax", "shop/core/sums.py": "from ..tax", "sums.py": "from shop.tax"}


def imports(column):
    return {name: forms[column] + "\n" for name, forms in IMPORTS.items()}


@pytest.mark.everyday("ty")
@in_one_fleet
@pytest.mark.parametrize(
    ("server", "target"), [*(("ty", each) for each in TARGETS), ("pyright", "shop/core/sums.py")]
)
def test_every_form_of_a_python_import_follows_and_an_old_error_stays_old(box, server, target):
    root = project_for(box, server, PACKAGE | imports(0))
    change = box.chat().move(root / "shop/sums.py", root / target, apply=True)
    assert texts_in(root, IMPORTS) == imports(1 + list(TARGETS).index(target))
    assert (root / target).read_text().startswith(TARGETS[target]) and not (root / "shop/sums.py").exists()
    assert change.complete and change.report.diagnostics + change.report.elsewhere == []


@pytest.mark.everyday("ty")
@python
def test_a_python_folder_moves_with_all_that_it_holds_and_back(box, server):
    sources = PACKAGE | imports(0) | {"shop/data/x.bin": "\0", "shop/own.py": "from shop.tax import rate\n"}
    root, chat = project_for(box, server, sources), box.chat()
    change = chat.move(root / "shop", root / "store", apply=True)
    moved = {name.replace("shop", "store"): text.replace("shop", "store") for name, text in sources.items()}
    assert texts_in(root, moved) == moved and change.report.diagnostics + change.report.elsewhere == []
    chat.move(root / "store", root / "shop", apply=True)
    assert texts_in(root, sources) == sources and not (root / "store").exists()


@pytest.mark.everyday("ty")
@python
def test_other_modules_and_objects_of_the_same_name_stay(box, server):
    sources = {
        "tools/json.py": "",
        "app/__init__.py": "from .main import main\n",
        "app/main.py": "def main(): ...\n",
        "run.py": "import json\nfrom app import main\n",
    }
    root, chat = project_for(box, server, sources), box.chat()
    assert chat.move(root / "tools/json.py", root / "tools/codec.py").files == []
    assert chat.move(root / "app/main.py", root / "app/cli.py").diff.count("\n+from") == 1


def test_what_a_move_would_break_is_listed_and_nothing_is_written(box):
    breaking = {
        "pyproject.toml": '[project]\nname = "shop"\nversion = "1"\nscripts.shop = "shop.sums:total"\n',
        "test.py": 'target = "shop.sums.total"\n',
        "shop/sums.pyi": "",
        "broken.py": "import shop.sums\n)(\n",
        "notes.ipynb": '{"source": ["from shop.sums import total"]}',
    }
    root = project_for(box, "ty", PACKAGE | breaking)
    (root / "link.py").symlink_to("shop/sums.py")
    preview = json.loads(box.cli("move", "shop/sums.py", "shop/core", "--json", cwd=root).stdout)
    assert {each["path"] for each in preview["left_out"]} == {str(root / n) for n in (*breaking, "link.py")}
    refused = box.cli("move", "shop/sums.py", "shop/core", "--apply", cwd=root)
    assert refused.returncode == 3 and "test.py:1" in refused.stderr and (root / "shop/sums.py").exists()


@pytest.mark.all_servers
@typescript
def test_typescript_importers_in_every_package_follow_a_file_and_a_folder(box, server):
    sources = {
        "packages/lib/src/index.ts": 'export * from "./math/sums";\nexport const one = 1;\n',
        "packages/lib/src/math/sums.ts": 'import { one } from "../index";\nexport const total = one;\n',
        "packages/app/src/main.ts": 'import { total } from "lib/src/math/sums";\nexport default total;\n',
    }
    root, chat = workspace(box, server, sources), box.chat()
    lib = root / "packages/lib/src"
    for old, new in (("math/sums.ts", "totals.ts"), ("math", "deep/numbers")):
        change = chat.move(lib / old, lib / new, apply=True)
        assert change.complete and change.report.diagnostics + change.report.elsewhere == []
        assert f"lib/src/{new.removesuffix('.ts')}" in (root / "packages/app/src/main.ts").read_text()
        chat.move(lib / new, lib / old, apply=True)
        assert texts_in(root, sources) == sources and sorted(each.name for each in lib.iterdir()) == [
            "index.ts",
            "math",
        ]
    assert "packages/lib/package.json" in chat.move(lib / "index.ts", lib / "entry.ts").text(relative_to=root)


@pytest.mark.everyday("tsc")
@typescript
def test_a_file_that_is_not_code_is_followed_or_its_users_are_named(box, server):
    sources = {
        "tsconfig.json": {"compilerOptions": {"module": "preserve", "resolveJsonModule": True}},
        "a.ts": 'import data from "./data.json";\nexport const logo = [data, "./logo.svg"];\n',
        "data.json": "{}",
        "logo.svg": "",
    }
    root, chat = project_for(box, server, sources), box.chat()
    assert '+import data from "./assets/data.json"' in chat.move(root / "data.json", f"{root}/assets/").diff
    for old, new in (("logo.svg", "assets/logo.svg"), ("a.ts", "src/a.ts")):
        assert [(each.path, each.line) for each in chat.move(root / old, root / new).left_out] == [
            (str(root / "a.ts"), 2)
        ]


def test_a_server_that_cannot_rewrite_imports_says_so_and_lists_them(box):
    root, chat = real_project(box, "clangd"), box.chat()
    text = chat.move(root / "library.h", root / "include/library.h").text(relative_to=root)
    assert "Left out: main.c:1: this would break, since clangd cannot rewrite imports" in text
    assert "rename to include/library.h" in text
    change = chat.move(root / "library.h", root / "include/library.h", apply=True, partial=True)
    assert str(root / "main.c") in {each.path for each in change.report.elsewhere}


@pytest.mark.all_servers
@in_one_fleet
@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        pytest.param("absent.py", "x.py", "does not exist", id="absent"),
        pytest.param("main.py", "library.py", "exists already", id="onto a file"),
        pytest.param("sub", "sub/inner", "into itself", id="into itself"),
        pytest.param("main.py", "../main.py", "outside the root", id="outside"),
        pytest.param("main.py", "node_modules/main.py", "dependency folder", id="into packages"),
        pytest.param("main.py", "tree/main.py", "nested worktree", id="into a worktree"),
        pytest.param("tree", "other", "nested worktree", id="a worktree"),
        pytest.param("link.py", "x.py", "symbolic link", id="a link"),
        pytest.param("main.py", "folder", "same language", id="another language"),
        pytest.param("main.py", "library.py/main.py", "not a folder", id="below a file"),
    ],
)
def test_a_bad_move_is_refused(box, old, new, complaint):
    root = real_project(box, "ty")
    for name in ("sub/a.py", "tree/a.py", ".git/HEAD"):
        write(root / name, "")
    write(root / "tree/.git", f"gitdir: {root}/.git/worktrees/tree\n")
    (root / "link.py").symlink_to("main.py")
    with pytest.raises(lspfleet.BadRequest, match=complaint):
        box.chat().move(root / old, root / new, apply=True, partial=True)


def left_out(change, root):
    return {(os.path.relpath(each.path, root), each.line) for each in change.left_out}


def test_a_string_is_named_only_if_it_leads_to_something_that_moves(box):
    strings = [
        "patch('user.tax')",
        "emit('user.email')",
        "import_module('user')",
        "APPS = ['user']",
        "print('user')",
    ]
    sources = {"user.py": "tax = 1\nclass User:\n    email = ''\n", "a.py": "\n".join(strings)}
    sources |= PACKAGE | {
        "shop/__init__.py": "__all__ = ['sums']\n",
        "b.py": "import shop as s\ns.sums.total\n",
    }
    sources |= {"scripts/run.py": "import helper\n", "scripts/helper.py": ""}
    root, chat = project_for(box, "ty", sources), box.chat()
    for old, new, expected in (
        ("user.py", "account.py", {("a.py", 1), ("a.py", 3), ("a.py", 4)}),
        ("shop/sums.py", "shop/totals.py", {("shop/__init__.py", 1), ("b.py", 1)}),
        ("scripts/run.py", "tools/run.py", {("scripts/run.py", 1)}),
        ("shop/tax.py", "shop/class.py", {("shop/sums.py", 1)}),
    ):
        assert left_out(chat.move(root / old, root / new), root) == expected


def test_names_that_an_import_bound_stay_bound(box):
    sources = PACKAGE | {
        "a.py": "import shop.sums\nprint(shop.sums.total, shop.__name__)\n",
        "common.py": "from shop import sums\n",
        "b.py": "from common import sums\n",
        "src/kit/__init__.py": "",
        "util.py": "h = 1\n",
        "c.py": "from util import h\n",
    }
    root, chat = project_for(box, "ty", sources), box.chat()
    report = chat.move(root / "shop/sums.py", root / "money/totals.py", apply=True).report
    assert report.diagnostics + report.elsewhere == []
    assert (root / "common.py").read_text() == "from money import totals as sums\n"
    assert chat.move(root / "util.py", root / "src/util.py").files == []


@pytest.mark.everyday("tsc")
@typescript
def test_a_package_that_moves_whole_keeps_its_name_and_its_config(box, server):
    sources = {
        "packages/lib/src/index.ts": "export const one = 1;\n",
        "packages/app/src/main.ts": 'export * from "lib";\n',
    }
    root = workspace(box, server, sources)
    change = box.chat().move(root / "packages/lib", root / "packages/shared/lib")
    assert change.files == [] and left_out(change, root) == {("packages/lib/package.json", None)}


@pytest.mark.everyday("tsc")
@typescript
def test_aliases_that_the_server_does_not_follow_are_named(box, server):
    sources = {
        "tsconfig.json": {
            "compilerOptions": {"module": "preserve", "paths": {"@/*": ["./src/*"]}},
            "include": ["src"],
        },
        "src/ui/button.ts": "export const button = 1;\n",
        "src/ui/button.css": "",
        "src/main.ts": 'export * from "@/ui/button";\nimport "@/ui/button.css";\n',
        "test/a.test.ts": 'import { button } from "@/ui/button";\n',
        "index.html": '<script src="/src/ui/button.ts"></script>\n',
    }
    root = project_for(box, server, sources)
    change = box.chat().move(root / "src/ui", root / "src/parts")
    assert left_out(change, root) == {("src/main.ts", 2), ("test/a.test.ts", 1), ("index.html", 1)}
