"""Cargo projects as they are built: path dependencies, features, embedded files and the agent's own build."""

import fcntl

import pytest

from support.builds import (
    assert_blind,
    assert_clean,
    contents,
    edit,
    errors,
    repository,
    run,
    stay_offline,
    worktree,
)
from support.runs import Run
from support.sandbox import write

AREA = "pub fn area(width: u8) -> u8 {\n    width\n}\n"
WIDER = AREA.replace("width: u8", "width: u8, _height: u8")


@pytest.fixture(autouse=True)
def offline(box, monkeypatch):
    stay_offline(box, monkeypatch)


def crate(name, rest=""):
    return f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n{rest}'


SHAPES = {"Cargo.toml": crate("shapes", "[features]\nround = []\n"), "src/lib.rs": AREA}


@pytest.mark.all_servers
def test_nothing_is_written_into_the_project_and_no_build_is_waited_for(box):
    root, chat = repository(box, SHAPES | {"build.rs": "fn main() {}\n"}), box.chat()
    lock = write(root / "target/debug/.cargo-lock", "")
    before = contents(root)
    with lock.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert_clean(chat.check(root / "src", timeout=120))
    assert contents(root) == before


@pytest.mark.all_servers
def test_a_stale_lock_file_stays_as_it_is(box):
    root = repository(box, SHAPES)
    run(root, "cargo", "generate-lockfile")
    write(root / "Cargo.toml", SHAPES["Cargo.toml"].replace("0.1.0", "0.2.0"))
    before = contents(root)
    assert_clean(box.chat().check(root, timeout=120))
    assert contents(root) == before


def test_a_path_dependency_is_followed_and_its_users_are_answered_for(box):
    files = {
        "shapes/Cargo.toml": crate("shapes"),
        "shapes/src/lib.rs": AREA,
        "app/Cargo.toml": crate("app", '[dependencies]\nshapes = { path = "../shapes" }\n'),
        "app/src/main.rs": "fn main() {\n    shapes::area(1);\n}\n",
    }
    root, chat = worktree(repository(box, files)), box.chat()
    library = root / "shapes/src/lib.rs"
    assert errors(edit(chat, library, WIDER)) == ["main.rs:2"]
    write(library, AREA)
    assert_clean(chat.check(root / "app", timeout=120))
    assert_clean(edit(chat, library, AREA + "pub const SIDES: u8 = 4;\n"))
    write(library, WIDER)
    assert errors(chat.check(root / "app", timeout=120)) == ["main.rs:2"]


@pytest.mark.all_servers
def test_an_embedded_file_outside_the_root_is_followed(box):
    text = 'pub const PAGE: &str = include_str!("../../page.html");\n'
    root = repository(box, {"app/Cargo.toml": crate("app"), "app/src/lib.rs": text, "page.html": ""})
    chat = box.chat()
    assert_clean(chat.check(root / "app", timeout=120))
    (root / "page.html").unlink()
    assert errors(chat.check(root / "app", timeout=120)) == ["lib.rs:1"]
    write(root / "page.html", "<p>")
    assert_clean(chat.check(root / "app", timeout=120))


ROUND = '#[cfg(feature = "round")]\npub fn circle() -> u8 {\n    area(%s)\n}\n'


@pytest.mark.all_servers
def test_code_behind_a_feature_is_named_only_where_the_edit_reaches_it(box):
    plain = "#[cfg(not(test))]\npub const SIDES: u8 = %s;\n"
    root, chat = repository(box, SHAPES | {"src/lib.rs": AREA + ROUND % 1 + plain % 3}), box.chat()
    file = root / "src/lib.rs"
    assert_clean(chat.check(file, timeout=120))
    assert_clean(edit(chat, file, AREA + ROUND % 1 + plain % 4))
    assert_blind(edit(chat, file, AREA + ROUND % "unknown" + plain % 4), "--features round", "`features`")
    assert_blind(edit(chat, file, WIDER + ROUND % "unknown" + plain % 4), "uses what changed")


@pytest.mark.all_servers
def test_a_file_behind_a_feature_is_named_only_where_the_edit_reaches_it(box):
    example = '[[example]]\nname = "demo"\nrequired-features = ["round"]\n'
    head = '#[cfg(feature = "round")]\npub mod circle;\n'
    files = {
        "Cargo.toml": SHAPES["Cargo.toml"] + example,
        "src/lib.rs": head + AREA,
        "src/circle.rs": "pub fn circle() -> u8 { crate::area(1) }\n",
        "examples/demo.rs": "fn main() {}\n",
    }
    root, chat = repository(box, files), box.chat()
    assert_clean(edit(chat, root / "src/lib.rs", head + AREA + "pub const SIDES: u8 = 4;\n"))
    assert_blind(edit(chat, root / "examples/demo.rs", "fn main() { unknown(); }\n"), "--features round")
    assert_blind(edit(chat, root / "src/lib.rs", head + WIDER), "circle.rs", "--features round")


@pytest.mark.all_servers
def test_a_file_that_is_no_module_gets_the_advice_that_fits(box):
    files = {"build.rs": 'include!("list.rs");\nfn main() {}\n', "list.rs": AREA, "src/stray.rs": AREA}
    root, chat = repository(box, SHAPES | files), box.chat()
    assert_blind(chat.check(root / "src/stray.rs", timeout=120), "Declare it with `mod`")
    assert_blind(chat.check(root / "list.rs", timeout=120), "`include!`", "cargo check")


MACROS = """\
macro_rules! round { ($($item:item)*) => { $(#[cfg(feature = "round")] $item)* } }
macro_rules! either {
    (if #[$when:meta] { $a:item } else { $b:item }) => { #[$when] $a #[cfg(windows)] $b };
}
round! {
    pub const GATED: u8 = 1;
}
either! {
    if #[cfg(all(unix, not(feature = "round")))] {
        pub const SIDE: u8 = 2;
    } else {
        pub const SIDE: u8 = 3;
    }
}
"""


@pytest.mark.all_servers
def test_code_that_a_macro_leaves_out_is_named(box):
    root, chat = repository(box, SHAPES | {"src/lib.rs": MACROS}), box.chat()
    file = root / "src/lib.rs"
    assert_clean(edit(chat, file, MACROS.replace("= 2", "= 4")))
    for inactive in ("= 1", "= 3"):
        write(file, MACROS)
        assert_blind(edit(chat, file, MACROS.replace(inactive, "= unknown")), "does not hold")


CHOOSING = {
    ".lspfleet.toml": 'features = ["round"]\n',
    ".vscode/settings.json": '{"rust-analyzer.cargo.features": "all"}',
}


@pytest.mark.all_servers
@pytest.mark.parametrize("name", CHOOSING)
def test_the_projects_own_features_are_used(box, name):
    root = repository(box, SHAPES | {"src/lib.rs": AREA + ROUND % 1, name: CHOOSING[name]})
    assert errors(edit(box.chat(), root / "src/lib.rs", AREA + ROUND % "unknown")) == ["lib.rs:6"]


@pytest.mark.all_servers
def test_a_crate_that_is_not_fetched_is_not_the_edits_fault(box):
    root = repository(box, SHAPES | {"Cargo.toml": crate("shapes", '[dependencies]\nunfetched = "1"\n')})
    report = edit(box.chat(), root / "src/lib.rs", AREA + "pub use unfetched::Thing;\n")
    assert_blind(report, "`unfetched`", "cargo fetch")


@pytest.mark.all_servers
def test_a_manifest_that_gains_such_a_crate_is_not_called_clean(box):
    manifest = crate("shapes", '[dependencies]\nunfetched = "1"\n')
    assert_blind(edit(box.chat(), repository(box, SHAPES) / "Cargo.toml", manifest), "cargo fetch")


@pytest.mark.all_servers
def test_no_error_comes_from_the_servers_view_of_the_standard_library(box):
    """The toolchain may well lack rust-src."""
    text = "extern crate alloc;\npub fn bytes() -> &'static [u8] {\n    &[1, 2]\n}\n"
    assert_clean(edit(box.chat(), repository(box, SHAPES) / "src/lib.rs", text))


@pytest.mark.all_servers
def test_fixing_a_type_error_introduces_only_what_it_hid_of_the_agents_own(box):
    own = "pub fn forget(size: &u8) { drop(size); }\n"
    library = f"pub mod area;\n{own}"
    agent = Run(root := repository(box, SHAPES | {"src/lib.rs": library, "src/area.rs": AREA}))
    box.chat(keep_warm=True).check(root / "src", timeout=120)
    assert "area.rs:2" in agent.edit("src/area.rs", AREA.replace("    width", '    "wide"') + own)
    told = agent.edit("src/area.rs", AREA + own)
    assert "area.rs:4" in told and "lib.rs" not in told


@pytest.mark.all_servers
@pytest.mark.parametrize("how", ["file", "file, with no server", "folder", "embedded file"])
def test_what_is_put_in_place_with_an_old_time_is_compiled(box, how):
    moved = "pub fn twice(text: String) -> (String, String) {\n    (text, text)\n}\n"
    files = SHAPES | {"src/lib.rs": 'pub mod part;\ninclude!("../more.in");\n', "more.in": AREA}
    files |= {"src/part/mod.rs": AREA, "saved/mod.rs": moved}
    root = repository(box, files)
    assert_clean(box.chat().check(root / "src", timeout=120))
    if how == "file, with no server":
        box.cli("stop")
    if how == "folder":
        (root / "src/part").rename(root / "former")
        (root / "saved").rename(root / "src/part")
    else:
        (root / "saved/mod.rs").replace(root / ("more.in" if how == "embedded file" else "src/part/mod.rs"))
    report = box.chat().check(root / "src", timeout=120)
    assert not report.clean and ("more.in" in report.text() or errors(report) == ["mod.rs:2"]), report.text()
