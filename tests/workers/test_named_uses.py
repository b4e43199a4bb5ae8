"""A rename rewrites the uses that no server follows where they are certain, and names the others."""

import ast
import os
import re

import pytest

from lspfleet.languages.python.source import PythonSource
from lspfleet.workers.navigation.templates import code_in
from support.projects import RUST, project_for, texts_in
from support.runs import committed
from support.tables import in_one_fleet

python = pytest.mark.parametrize("server", ["ty", "pyright"])

SHOP = {
    "shop/__init__.py": "",
    "shop/net.py": "def OLD() -> int:\n    return 1\n\n\nclass Link:\n    def OLD(self) -> None: ...\n",
    "shop/cart.py": "from shop import net\nfrom shop.net import OLD\n\nprint(OLD(), net)\n",
    "shop/other.py": "def OLD() -> None: ...\n",
}


def project(box, server, files):
    return project_for(box, server, {name: with_names(text, "pull") for name, text in files.items()})


def with_names(text, new):
    return text.replace("NEW", new).replace("OLD", "pull")


def left_out(change, root):
    return {f"{os.path.relpath(each.path, root)}:{each.line}" for each in change.left_out}


@pytest.mark.everyday("ty")
@python
def test_strings_that_surely_name_a_function_are_rewritten(box, server):
    files = SHOP | {
        "shop/net.py": SHOP["shop/net.py"].replace("OLD", "NEW", 1),
        "shop/cart.py": SHOP["shop/cart.py"].replace("OLD", "NEW"),
        "pyproject.toml": '[project]\nscripts = { a = "shop.net:NEW", b = "shop.other:OLD" }\n',
        "setup.cfg": "[options.entry_points]\nconsole_scripts =\n    a = shop.cart:NEW\n",
        "test_cart.py": (
            "from unittest import mock\n\nimport shop.other\nfrom shop import net\n\n"
            'mock.patch("shop.cart.NEW")\nmock.patch("shop.cart.net.NEW")\nmock.patch.object(net, "NEW")\n'
            'mock.patch("shop.net.Link.OLD")\nmock.patch.object(shop.other, "OLD")\nprint("git.OLD", "OLD")\n'
        ),
    }
    root = project(box, server, files)
    change = box.chat().rename(root / "shop/net.py", 1, symbol="pull", new_name="fetch", apply=True)
    assert change.complete
    assert texts_in(root, files) == {name: with_names(text, "fetch") for name, text in files.items()}


@pytest.mark.everyday("ty")
@python
def test_a_method_is_followed_through_subclasses_and_what_is_unknown_is_named(box, server):
    files = SHOP | {
        "page.html": "<p>OLD</p>\n<p>{{ link.OLD }}</p>\n",
        "test_net.py": (
            "from unittest import mock\n\nfrom shop.net import Link\n\n\nclass Fast(Link): ...\n\n\n"
            'mock.patch("test_net.Fast.OLD")\nmock.patch.object(Link(), "OLD")\n\n\n'
            'def test_it(link, where):\n    """\n    >>> Link().OLD()\n    """\n'
            '    link.OLD()\n    getattr(link, "OLD")\n    mock.patch(f"{where}.OLD")\n'
        ),
    }
    root = project(box, server, files)
    change = box.chat().rename(root / "shop/net.py", 6, symbol="pull", new_name="fetch")
    assert '+mock.patch("test_net.Fast.fetch")' in change.diff and not change.complete
    assert left_out(change, root) == {"page.html:2", *(f"test_net.py:{n}" for n in (10, 15, 17, 18, 19))}


FIXTURE = "import pytest\n\n\n@pytest.fixture\ndef {}({}):\n    return {}\n"


@pytest.mark.everyday("ty")
@python
def test_the_parameters_that_ask_for_a_fixture_are_rewritten(box, server):
    files = {
        "tests/conftest.py": FIXTURE.format("NEW", "", "1") + FIXTURE.format("twice", "NEW", "NEW * 2"),
        "tests/test_a.py": (
            "import pytest\n\n\ndef helper(OLD):\n    return OLD\n\n\n"
            '@pytest.mark.usefixtures("NEW")\nclass TestA:\n    def test_a(self, NEW, request):\n'
            '        assert NEW == request.getfixturevalue("NEW") == (lambda OLD: OLD)(1)\n'
        ),
        "tests/inner/conftest.py": FIXTURE.format("OLD", "", "2"),
        "tests/inner/test_b.py": "def test_b(OLD):\n    assert OLD == 2\n",
        "elsewhere/test_c.py": "def test_c(OLD): ...\n",
    }
    root = project(box, server, files)
    change = box.chat().rename(root / "tests/conftest.py", 5, symbol="pull", new_name="fetch", apply=True)
    assert change.complete
    assert texts_in(root, files) == {name: with_names(text, "fetch") for name, text in files.items()}


@pytest.mark.everyday("ty")
@python
def test_a_name_that_pytest_goes_by_is_rewritten_in_parametrize_or_else_named(box, server):
    test = (
        'import pytest\n\n\n@pytest.mark.parametrize("other, NEW", [(1, "OLD")])\n'
        "def test_a(other, NEW, provided, given=1):\n    assert NEW\n"
    )
    root = project(box, server, {"test_a.py": test, "conftest.py": "def pytest_configure(config): ...\n"})
    chat = box.chat()
    assert chat.rename(root / "test_a.py", 5, 19, new_name="fetch", apply=True).complete
    assert (root / "test_a.py").read_text() == with_names(test, "fetch")
    assert chat.rename(root / "test_a.py", 5, 36, new_name="taken").complete
    assert left_out(chat.rename(root / "test_a.py", 5, 26, new_name="folder"), root) == {"test_a.py:5"}
    assert left_out(chat.rename(root / "conftest.py", 1, 5, new_name="prepare"), root) == {"conftest.py:1"}


COMPONENT = "import {{ Component }} from '@angular/core';\n"
COMPONENT += "@Component({{ {} }})\nexport class Cart {{\n  total = 1;\n}}\n"
ANGULAR = {
    "inline": ("template: `<p>{{ total }}</p>`", "", {"cart.ts:None"}),
    "host": ("host: { '[title]': 'total' }", "", {"cart.ts:None"}),
    "a file": (
        "templateUrl: './cart.html'",
        '<p>\n<b [title]="total"></b>\n@if (total) {}',
        {"cart.html:2", "cart.html:3"},
    ),
    "only words": ("selector: 'total', template: '<p>total</p>'", '<p class="total">total</p>', set()),
}


@pytest.mark.everyday("tsc")
@in_one_fleet
@pytest.mark.parametrize("server", ["tsc"])
@pytest.mark.parametrize(("options", "page", "named"), ANGULAR.values(), ids=ANGULAR)
def test_a_use_in_a_template_is_named(box, server, options, page, named):
    root = project_for(box, server, {"cart.ts": COMPONENT.format(options), "cart.html": page})
    assert left_out(box.chat().rename(root / "cart.ts", 4, 3, new_name="sum"), root) == named


@pytest.mark.all_servers
def test_a_use_in_a_module_that_is_not_compiled_is_named(box):
    files = {
        "Cargo.toml": f"{RUST.config['Cargo.toml']}[features]\ntls = []\n",
        "src/lib.rs": 'pub fn total() {}\n#[cfg(feature = "tls")]\npub mod tls;\n// total\n',
        "src/tls.rs": "pub fn secure() { crate::total() }\n",
    }
    root = box.project("project", files)
    change = box.chat().rename(root / "src/lib.rs", 1, 8, new_name="sum", wait=120, timeout=120)
    assert left_out(change, root) == {"src/tls.rs:1"}


TWO_PROJECTS = {
    "lib/pyproject.toml": '[project]\nname = "lib"\n',
    "lib/pricing.py": "def total() -> int:\n    return 1\n",
    "app/pyproject.toml": '[tool.uv.sources]\nlib = { path = "../lib" }\n',
    "app/main.py": "from pricing import total\n\ntotal()\n",
}


def test_a_project_that_may_use_the_name_and_was_not_searched_is_named(box):
    strangers = {
        "job/pyproject.toml": "",
        "job/run.py": TWO_PROJECTS["app/main.py"],
        "job/own.py": "total = 1\n",
    }
    root = committed(project_for(box, "ty", TWO_PROJECTS | strangers))
    change = box.chat().rename(root / "lib/pricing.py", symbol="total", new_name="due")
    assert "+from pricing import due" in change.diff and left_out(change, root) == {"job/run.py:None"}


@pytest.mark.everyday("ty")
@python
def test_a_move_crosses_projects(box, server):
    root = committed(project_for(box, server, TWO_PROJECTS))
    change = box.chat().move(root / "lib/pricing.py", root / "lib/prices.py", apply=True)
    assert change.complete and (root / "app/main.py").read_text().startswith("from prices import total\n")


@pytest.mark.everyday("tsc")
@pytest.mark.parametrize("server", ["tsc", "typescript-language-server"])
def test_a_move_crosses_typescript_projects(box, server):
    files = {f"{name}/package.json": {"name": name} for name in ("lib", "app")} | {
        "lib/tsconfig.json": {},
        "lib/pricing.ts": "export const total = 1;\n",
        "app/tsconfig.json": {"compilerOptions": {"module": "preserve", "paths": {"@lib/*": ["../lib/*"]}}},
        "app/main.ts": 'import { total } from "@lib/pricing";\nexport const due = total;\n',
    }
    root = project_for(box, server, files)
    (root / "tsconfig.json").unlink()
    change = box.chat().move(committed(root) / "lib/pricing.ts", root / "lib/prices.ts", apply=True)
    assert change.complete and '"@lib/prices"' in (root / "app/main.ts").read_text()


NEWER = {
    "quotes in a string": 'print(f"é{lib.d["ü"]!r:{lib.w}} and" "more" f"{lib.x}")',
    "lines in a string": 'print(f"{\n    lib.x\n}")',
    "a template string": 'print(t"{lib.x}", t"")',
    "several exceptions": "try:\n    pass\nexcept lib.A, lib.B:\n    pass",
    "type parameters": "def g[\n    T: int = bool,\n](a: T = lib.x) -> T: ...",
    "of a class": "class A[T](lib.B): ...\nclass C[\n    T\n]: ...",
    "an alias": "type Pair[\n    T\n] = tuple[T, lib.A]\ntype One = int\ntype(lib.x).y = 1",
    "a lazy import": "lazy from lib import x\nlib.x",
    "unpacking": "[*each for each in lib.x]",
}


@pytest.mark.parametrize("text", NEWER.values(), ids=NEWER)
def test_source_newer_than_our_python_keeps_its_names_in_their_places(text):
    source = PythonSource(text)
    names = [each for each in ast.walk(source.tree) if isinstance(each, ast.Name) and each.id == "lib"]
    assert sorted(map(source.start, names)) == [found.start() for found in re.finditer(r"lib\.", text)]


def test_source_that_is_simply_wrong_stays_wrong():
    with pytest.raises(SyntaxError):
        PythonSource('print(f"{a}"\ndef')


def test_only_the_code_of_a_template_is_kept_and_on_its_lines():
    lines = code_in("a\n{% if b %}c\n{{\nd }} e ${f}").split("\n")
    assert [re.findall("[a-f]\\b", each.replace("if", "")) for each in lines] == [[], ["b"], [], ["d", "f"]]
