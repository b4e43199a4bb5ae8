"""Which edits are private, and so spare the sweep."""

import random

import pytest

from lspfleet.base.positions import Lines
from lspfleet.config.catalog import Language
from lspfleet.languages.python import private_edits
from lspfleet.languages.python.statements import parse
from lspfleet.workers.check.private_edits import is_private


def judged(name, template, old, new):
    language = Language([".any"], ["any"], grammar="python" if name.endswith(".py") else "typescript")
    return is_private(name, template.replace("$", old), template.replace("$", new), language)


METHOD = "class A:\n    def f(self) -> int:\n        $\n"
FUNCTION = "let outer = 1;\nexport function f(a: number): number {\n  $\n}\n"
NARROWED = FUNCTION + "export const g = () => outer;\n"


@pytest.mark.parametrize(
    ("name", "template", "old", "new"),
    [
        ("a.py", METHOD, "return 1", "total = self.count; return total"),
        ("a.py", METHOD, "return 1", f"return '{'as long as a prompt ' * 10_000}'"),
        ("a.py", METHOD, "return 1", "other = g(); other.b = 2; return 2"),
        ("a.py", METHOD, "import kit; yield 1", "import kit; yield 2"),
        ("a.py", "x = 1  # $\n", "one", "two"),
        ("a.py", 'def f():\n    "$"\n    return 1\n', "One.", "Two."),
        ("a.py", "x = [$]\n", "1,2", "\n    1,\n    2,\n"),
        ("a.ts", FUNCTION, "return 1;", "let b = outer; b++; a = b; return a;"),
        ("a.ts", "export const f = (): { a: 1 } | null => $;\n", "null", "({ a: 1 })"),
        ("a.tsx", "export function F(): object { return <a>$</a>; }\n", "one", "image/*"),
        ("a.tsx", "export function F(): object { return <a>Terms & $</a>; }\n", "one", "two"),
        ("a.ts", "export function f(): unknown { return sql<Row<1>[]>`$`; }\n", "one", "two"),
        ("a.js", "export const a = 1; // $\n", "one", "two"),
    ],
    ids=lambda value: value[:30],
)
def test_comments_and_sealed_bodies_are_private(name, template, old, new):
    assert judged(name, template, old, new)


@pytest.mark.parametrize(
    ("name", "template", "old", "new"),
    [
        ("a.py", "def f():\n    return $\n", "1", "'a'"),
        ("a.py", "def f(a=$) -> int:\n    return 1\n", "1", "None"),
        ("a.py", METHOD, "return 1", "self.count /= 2; return 1"),
        ("a.py", METHOD, "b = 1; self.a = b", "b = ''; self.a = b"),
        ("a.py", METHOD, "self.a = []; self.a.append(1)", "self.a = []; self.a.append('')"),
        ("a.py", METHOD, "A.shared = 1", "A.shared = ''"),
        ("a.py", METHOD, "return 1", "global a; a = 1"),
        ("a.py", "def f():\n a = 1\n def g() -> None:\n  $\n return a\n", "print()", "nonlocal a; a = ''"),
        ("a.py", METHOD, "return 1", "import kit.part; return 1"),
        ("a.py", METHOD, "return 1", "yield 1"),
        ("a.py", METHOD, "return 1", "raise NotImplementedError"),
        ("a.py", METHOD, "return 1", "return ("),
        ("a.py", "x = []  # $\n", "type: list[int]", "type: list[str]"),
        ("a.py", "x = $\n", "1", "True"),
        ("a.py", "x = 1\n# $\n", "", "long " * 200_000),
        ("a.ts", "export function f() { return $; }\n", "1", "'a'"),
        ("a.ts", "export const f: (() => 1) | (() => 2) = () => { return $; };\n", "1", "2"),
        ("a.ts", FUNCTION, "return 1;", "void import('kit'); return 1;"),
        ("a.ts", NARROWED, "return 1;", "[outer] = [2]; return 1;"),
        ("a.ts", NARROWED, "return 1;", "{ let outer; } outer++; return 1;"),
        ("a.ts", FUNCTION, "return 1;", "return (;"),
        ("a.ts", "((): void => { if (!url) $; })();\nexport const a = url;\n", "throw 1", "return"),
        ("a.tsx", "function f(): unknown { return $; }\n", "1", "<a />"),
        ("a.ts", '/// <reference lib="$" />\nexport {};\n', "dom", "es5"),
        ("a.ts", "export const f = (): number => 1, b = $;\n", "1", "2"),
        ("a.js", "/** @type {$} */\nexport let a;\n", "number", "string"),
        ("a.tsx", "export const F = () => <a>image/*</a>;\nexport type P = $; /**/\n", "1", "2"),
    ],
    ids=lambda value: value[:30],
)
def test_whatever_may_show_outside_or_is_in_doubt_is_not(name, template, old, new):
    assert not judged(name, template, old, new)
    assert not judged(name, template, new, old)


def test_a_series_of_edits_is_judged_as_each_would_be_alone():
    """Only the statements around a change are parsed, and where those begin is carried from text to text."""
    chance, language = random.Random(1), Language([".any"], ["any"], grammar="python")
    pieces = [
        "def f() -> int:\n    return 1\n",
        "    print(1)\n",
        "    print(2)\r",
        "@g\n",
        "x = 1\n",
        "# a\n",
    ]
    pieces += ['"""\n', "class A:\n    y = 1\n", "\\\n"]
    lines, verdicts = [pieces[0]] * 5, set()
    for _ in range(2000):
        changed, index = lines.copy(), chance.randrange(len(lines) + 1)
        changed[index : index + chance.randrange(2 + len(lines) // 12)] = [chance.choice(pieces)]
        old, new = "".join(lines), "".join(changed)
        try:
            whole = private_edits._TreePair(*(parse(Lines(each).with_ends) for each in (old, new))).alike()
            lines = changed
        except SyntaxError:
            whole = False
        verdicts.add((is_private("a.py", old, new, language), whole))
    assert (True, False) not in verdicts and {(True, True), (False, False)} <= verdicts
