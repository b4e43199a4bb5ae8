"""Navigation against the real servers, in the library and on the command line."""

import json

import pytest

import lspfleet
from support.projects import EVERYDAY, SAMPLES, real_project
from support.sandbox import write
from support.tables import in_one_fleet

TYPED = ["ty", "pyright", "typescript-language-server", "tsc"]
SHAPES = {
    ".py": """\
class Circle:
    def area(self) -> int:
        return 3


class Square:
    def area(self) -> int:
        return 4


shape = Circle()


def measure() -> int:
    return shape.area()
""",
    ".ts": """\
export class Circle implements Shape {
  area(): number {
    return 3;
  }
}
export class Square {
  area(): number {
    return 4;
  }
}
export const shape = new Circle();

interface Shape { area(): number }
export function measure(): number {
  return shape.area();
}
""",
}


def places(found):
    return [(each.path.rpartition("/")[2], each.line) for each in found]


@pytest.mark.everyday("ty")
@pytest.mark.parametrize("server", EVERYDAY)
def test_a_symbol_is_followed_by_name_or_by_position(box, server):
    sample, root = SAMPLES[server], real_project(box, server)
    chat, caller, call = box.chat(), root / sample.caller, sample.calling.split("\n")[2]
    for place in (
        {"symbol": "greet"},
        {"line": 3, "symbol": "greet"},
        {"line": 3, "column": call.index("greet") + 1},
    ):
        [found] = chat.definition(caller, **place)
        assert (found.path, found.line, found.text) == (
            str(root / sample.library),
            1,
            sample.good.split("\n")[0],
        )
        assert found.text[found.column - 1 :].startswith("greet")
    assert (sample.caller, 3) in places(chat.references(caller, symbol="greet"))
    assert "name" in chat.hover(caller, symbol="greet").text
    assert "greet" in [each.name for each in chat.symbols(root / sample.library)]
    assert (sample.library, 1) in places(chat.workspace_symbols(caller, "greet"))
    write(root / sample.library, "\n\n" + sample.good)
    assert places(chat.definition(caller, symbol="greet")) == [(sample.library, 3)]
    assert len(box.events("spawned")) == 1


@pytest.mark.everyday("ty")
@pytest.mark.parametrize("server", TYPED)
def test_types_calls_and_ambiguous_names(box, server):
    suffix = SAMPLES[server].library[-3:]
    chat, file = box.chat(), write(real_project(box, server) / f"shapes{suffix}", SHAPES[suffix])
    with pytest.raises(lspfleet.BadRequest, match=r"(?s)ambiguous.*\b2\b.*\b7\b"):
        chat.references(file, symbol="area")
    assert 15 in [each.line for each in chat.references(file, symbol="Circle.area")]
    assert [each.line for each in chat.references(file, symbol="Square.area")] == [7]
    assert [each.line for each in chat.type_definition(file, symbol="shape")] == [1]
    assert [(each.name, each.line) for each in chat.callers(file, 2, symbol="area")] == [("measure", 15)]
    assert [(each.name, each.line) for each in chat.callees(file, symbol="measure")] == [("area", 2)]
    if suffix == ".ts":
        assert 1 in [each.line for each in chat.implementation(file, symbol="Shape")]


@pytest.mark.everyday("ty")
@pytest.mark.parametrize("server", TYPED)
def test_references_in_300_files_are_the_same_cold_and_warm_and_bounded(box, server):
    sample, root = SAMPLES[server], real_project(box, server)
    for number in range(299):
        write(root / f"user{number}_{sample.caller}", sample.calling)
    chat, library = box.chat(), root / sample.library
    cold, warm = (chat.references(library, symbol="greet", timeout=120) for _ in range(2))
    assert cold.complete and cold == warm
    assert len({each.path for each in cold}) == 301
    few = chat.references(library, symbol="greet", limit=10)
    assert (len(few), few.omitted) == (10, len(cold) - 10)
    assert len(cold.text()) <= 4000 and "more" in cold.text().split("\n")[-1]


@pytest.mark.everyday("ty")
@pytest.mark.parametrize("server", TYPED)
def test_a_rename_is_a_diff_until_applied_and_keeps_files_as_they_were_saved(box, server):
    sample, root = SAMPLES[server], real_project(box, server)
    calling = sample.calling + sample.after_emoji.replace("missing", "greet")
    saved = b"\xef\xbb\xbf" + calling.replace("\n", "\r\n").encode()
    chat, library, caller = box.chat(), root / sample.library, write(root / sample.caller, saved)
    caller.chmod(0o750)
    for use in chat.references(library, symbol="greet"):
        assert use.text[use.column - 1 :].startswith("greet")
    change = chat.rename(library, symbol="greet", new_name="welcome")
    assert f"+++ b/{sample.caller}" in change.text(relative_to=root) and caller.read_bytes() == saved
    assert chat.apply(change).clean
    assert caller.read_bytes() == saved.replace(b"greet", b"welcome")
    assert library.read_text() == sample.good.replace("greet", "welcome")
    assert caller.stat().st_mode & 0o777 == 0o750


def test_a_rename_keeps_a_coding_line_or_refuses(box):
    saved = "# coding: latin-1\nold = 'é'\nprint('é', old)\n".encode("latin-1")
    chat, file = box.chat(), write(real_project(box, "ty") / "legacy.py", saved)
    with pytest.raises(lspfleet.Unavailable, match="encoding"):
        chat.rename(file, symbol="old", new_name="новый", apply=True)
    assert chat.rename(file, symbol="old", new_name="größe", apply=True).report.clean
    assert file.read_bytes() == saved.replace(b"old", "größe".encode("latin-1"))


@pytest.mark.everyday("ty")
@pytest.mark.parametrize("server", TYPED)
def test_a_code_action_adds_a_missing_import(box, server):
    sample, root = SAMPLES[server], real_project(box, server)
    chat, file = box.chat(), write(root / sample.caller, sample.calling.split("\n")[2] + "\n")
    assert not chat.check(file).clean
    action = next(each for each in chat.code_actions(file, 1) if "import" in each.title.lower())
    assert "library" in action.diff
    assert chat.apply(action).clean and chat.check(file).clean


@pytest.mark.all_servers
@in_one_fleet
@pytest.mark.parametrize(
    "head", ["", "\ufeff", 'export const s = "😀\u2028"; '], ids=["plain", "BOM", "U+2028"]
)
def test_typescript_offers_one_fix_and_all_of_its_kind_right_after_a_change(box, head):
    root, chat = real_project(box, "typescript-language-server"), box.chat()
    library = write(
        root / "library.ts", f"{head}function one() {{}}\nfunction two() {{}}\nexport const n = 1;\n"
    )
    file = write(root / "main.ts", "export {};\n")
    assert chat.check(file).clean
    write(file, f'{head}import {{ one }} from "./library";\nimport {{ two }} from "./library";\n')
    one, both = chat.code_actions(file, 1)
    assert "export function one" in one.diff and "export function two" not in one.diff
    assert chat.apply(both).clean and chat.check(file).clean
    assert library.read_text().startswith(f"{head}export function one")


@pytest.mark.everyday("ty")
@pytest.mark.parametrize("server", TYPED)
def test_an_outline_counts_locals_and_does_not_list_them(box, server):
    text = {
        ".py": "class Cart:\n    def add(self, item):\n        def check(): ...\n        count = 1\n",
        ".ts": "export class Cart {\n  add(item: 1) {\n    function check() {}\n    const count = 1;\n}}\n",
    }[suffix := SAMPLES[server].library[-3:]]
    file = write(real_project(box, server) / f"cart{suffix}", text)
    whole, outline = (box.chat().symbols(file, outline=each) for each in (False, True))
    assert [each.name for each in outline] == ["Cart", "add"] and outline.hidden == len(whole) - 2 > 0
    short, long, as_json = (box.cli("symbols", file, *flags).stdout for flags in ([], ["--all"], ["--json"]))
    assert "check" not in short and f"and {outline.hidden} local name" in short
    assert "Cart.add.check" in long and len(json.loads(as_json)["items"]) == len(whole)


@pytest.mark.all_servers
def test_the_commands(box):
    sample, root = SAMPLES["ty"], real_project(box, "ty")

    def run(*arguments, code=0):
        done = box.cli(*arguments, cwd=root)
        assert done.returncode == code, done.stderr
        return done.stdout or done.stderr

    assert run("definition", "main.py:3:11") == "library.py:1:5: def greet(name: str) -> str:\n"
    assert len(json.loads(run("references", "main.py", "--symbol", "greet", "--json"))["items"]) == 3
    assert "name: str" in run("hover", "main.py:3", "--symbol", "greet")
    assert "(function greet)" in run("symbols", "library.py")
    assert "library.py:1:5" in run("workspace-symbols", "main.py", "greet")
    assert json.loads(run("request", "main.py:3:11", "textDocument/documentHighlight"))
    assert "there is no line 99" in run("definition", "main.py:99:1", code=2)
    assert "does not exist" in run("definition", "absent.py:1:1", code=3)
    assert "+def welcome" in run("rename", "library.py", "welcome", "--symbol", "greet")
    assert "Applied to 2 files" in run("rename", "library.py:1:5", "welcome", "--apply")
    write(root / "main.py", 'welcome("you")\n')
    assert "1. " in run("code-actions", "main.py:1")
    assert "introduced no problem" in run("code-actions", "main.py:1", "--apply", "1")
    assert (root / "library.py").read_text() == sample.good.replace("greet", "welcome")
    assert len(box.events("spawned")) == 1


def test_no_place_is_guessed(box):
    root, chat = real_project(box, "ty"), box.chat()
    cart = write(
        root / "cart.py",
        "from library import greet\nclass Cart:\n    def greet(self): ...\n"
        "print(Cart().greet(), greet(''))\n",
    )
    assert ("main.py", 3) in places(chat.references(root / "library.py", 1))
    assert places(chat.definition(cart, symbol="Cart.greet")) == [("cart.py", 3)]
    for place, complaint in (
        ({"line": 4}, "declares nothing"),
        ({"symbol": "greet"}, "(?s)ambiguous.*line 1.*line 3"),
        ({"line": 4, "symbol": "greet"}, "(?s)ambiguous.*column 14.*column 23"),
    ):
        with pytest.raises(lspfleet.BadRequest, match=complaint):
            chat.references(cart, **place)
    diff = chat.rename(cart, symbol="Cart", new_name="Bag").text(relative_to=box.folder)
    assert "--- a/project/cart.py" in diff
