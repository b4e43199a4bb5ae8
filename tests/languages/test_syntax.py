"""Which names an edit of C, Go or Rust has changed for other files."""

import pytest

from lspfleet.languages.c.syntax import SYNTAX as C
from lspfleet.languages.go.syntax import SYNTAX as GO
from lspfleet.languages.rust.syntax import SYNTAX as RUST

# A text in which `$` is replaced, what stood there before and after, and the names that this changes.
CASES = {
    "a parameter in C": (C, "int f($);\nint g(void);\n", "int a", "long a", {"f"}),
    "a body in C": (C, "char *f(void) { return $; }\n", "0", '"é}"', set()),
    "a macro": (C, "#define LIMIT $\n#define OTHER 1\n", "1", "2", {"LIMIT"}),
    "behind an export macro": (C, "API int f($);\n", "int a", "void", {"f"}),
    "behind a macro with arguments": (C, "PUBLIC(char *) f($) PURE;\n", "int a", "void", {"f"}),
    "a field in C": (C, "typedef struct s { int a; $ } t;\n", "int *b;", "", {"s", "t", "b"}),
    "a use of a struct": (C, "struct s { int a; };\n$\n", "struct s *p;", "", {"p"}),
    "a method's body in C++": (C, "class K { int m() { return $; } };\n", "1", "2", set()),
    "a method in Go": (GO, "package a\nfunc (s S) Area($) {}\n", "w int", "w, h int", {"Area"}),
    "a body in Go": (GO, "package a\nvar F = func() { $ }\n", "a()", "b(`}`)", set()),
    "a group in Go": (GO, "package a\nconst (\n\tA = 1\n\t$\n)\n", "B = 2", "", {"B"}),
    "an interface": (GO, "package a\ntype I interface {\n\tM()\n\t$\n}\n", "", "N()", {"I"}),
    "a function in Rust": (RUST, "impl<'a> S<'a> { pub fn f($) {} }\n", "x: &'a u8", "", {"f"}),
    "a nested comment": (RUST, "/* /* */ $ */ fn f() {}\n", "fn g() {}", "", set()),
    "an attribute": (RUST, "struct S { $ a: u8 }\n", "#[doc(hidden)]", "", set()),
    "a variant": (RUST, "enum E { A, $ }\n", "B(u8)", "", {"E", "B"}),
    "inside a macro's call": (RUST, "cfg_net! { pub fn f($) {} }\n", "a: u8", "", {"f"}),
    "a re-export": (RUST, "$\n", "pub use a::b as c;", "", {"c"}),
}


@pytest.mark.parametrize(("syntax", "text", "old", "new", "names"), CASES.values(), ids=CASES)
def test_only_a_changed_declaration_counts(syntax, text, old, new, names):
    assert syntax.changed_names({"file": (text.replace("$", old), text.replace("$", new))}) == names


def test_blanking_keeps_every_offset():
    text = "fn f<'é>() { \"😀//\"; } // don't\nfn g() {}\n"
    assert RUST.only_code(text) == "fn f<'é>() {      ; }         \nfn g() {}\n"
