"""TypeScript projects as they are: workspaces, worktrees, built packages and generated types."""

import json
import os

import pytest

from support.environments import edit, is_untouched, places, worktree
from support.projects import TYPESCRIPT, project_for, workspace
from support.runs import Run, committed, sh
from support.sandbox import write

CHECKERS = ["tsc", "typescript-language-server"]
OPTIONS = {"strict": True, "module": "preserve", "lib": ["es5"]}
CONFIG = {"tsconfig.json": {"compilerOptions": OPTIONS, "include": ["src"]}}
NEEDS_DEP = {"package.json": {"name": "app", "dependencies": {"dep": "1"}}, ".gitignore": "node_modules\n"}
TYPES = "export function take(x: number): void;\n"
GOOD = 'import { take } from "dep";\n\ntake(1);\n'
BAD = GOOD.replace("1", "1, 2")
CALLING = TYPESCRIPT.calling.replace("./library", "lib")
FOLLOWING = CALLING.replace('"you"', '"you", 2')
PACKAGES = {"packages/lib/src/index.ts": TYPESCRIPT.good, "packages/app/src/main.ts": CALLING}


def install(root):
    write(root / "node_modules/dep/package.json", '{"name": "dep", "types": "index.d.ts"}')
    write(root / "node_modules/dep/index.d.ts", TYPES)


@pytest.mark.all_servers
@pytest.mark.parametrize("server", CHECKERS)
def test_a_missing_package_is_named_once_and_is_not_the_agents_fault(box, server):
    files = CONFIG | NEEDS_DEP | {"pnpm-lock.yaml": "", "src/a.ts": "", "src/b.ts": GOOD, "src/c.ts": ""}
    run = Run(root := committed(project_for(box, server, files)))
    assert run.edit("src/c.ts", "export const x = 1;\n") == ""
    told = run.edit("src/a.ts", GOOD + "take((untyped) => untyped);\n")
    assert "are not installed here" in told and "`pnpm install`" in told and "error" not in told
    assert run.edit("src/b.ts", BAD) == run.stop() == ""
    assert "c.ts:1" in run.edit("src/c.ts", 'export { x } from "undeclared";\n')
    assert "problem typescript: " in box.cli("doctor", root).stdout
    install(root)
    assert places(box.chat().check(root / "src/b.ts")) == ["b.ts:3"]


@pytest.mark.all_servers
@pytest.mark.parametrize("place", [".claude/one", "../beside"], ids=["nested", "beside"])
def test_a_worktree_borrows_packages_but_never_the_main_checkouts_sources(box, place):
    root = workspace(box, "typescript-language-server", PACKAGES | {"packages/app/src/third.ts": GOOD})
    install(committed(root))
    own = worktree(root, place)
    assert places(edit(box, own, "packages/app/src/third.ts", BAD)) == ["third.ts:3"]
    assert places(edit(box, own, "packages/lib/src/index.ts", TYPESCRIPT.changed)) == ["main.ts:3"]
    assert edit(box, own, "packages/app/src/main.ts", FOLLOWING).clean and is_untouched(own)


@pytest.mark.everyday(".claude/one-in the main checkout")
@pytest.mark.parametrize(
    ("place", "cause"), [(".claude/one", "in the main checkout"), ("../b", "not installed")]
)
def test_a_checker_that_cannot_borrow_says_that_it_is_blind(box, place, cause):
    own = worktree(committed(workspace(box, "tsc", PACKAGES)), place)
    report = edit(box, own, "packages/lib/src/index.ts", TYPESCRIPT.changed)
    assert not report.clean and cause in report.text() and "`npm install`" in report.text()
    report = edit(box, own, "packages/app/src/main.ts", FOLLOWING)
    assert not places(report) and report.files[0].blind == "environment"


@pytest.mark.all_servers
@pytest.mark.parametrize("server", CHECKERS)
def test_a_package_that_is_used_through_its_build_needs_one(box, server):
    app = {"packages/app/package.json": {"name": "app", "dependencies": {"lib": "*"}}}
    root = workspace(
        box, server, PACKAGES | app | {"packages/lib/src/a.test.ts": ""}, types="dist/index.d.ts"
    )
    built = root / "packages/lib/dist/index.d.ts"
    assert "until it is built" in box.chat().check(root / "packages/app").text()
    write(built, "export declare function greet(name: string): string;\n")
    assert box.chat().check(root / "packages/app").clean
    assert edit(box, root, "packages/lib/src/a.test.ts", "export const x = 1;\n").clean

    report = edit(box, root, "packages/lib/src/index.ts", TYPESCRIPT.changed)
    assert not report.clean and "Run `tsc` in packages/lib" in report.text()
    assert places(edit(box, root, "packages/app/src/main.ts", FOLLOWING + TYPESCRIPT.fault)) == ["main.ts:4"]
    write(built, "export declare function greet(name: string, times: number): string;\n")
    assert edit(box, root, "packages/app/src/main.ts", FOLLOWING).clean


def test_a_package_with_no_build_script_is_built_by_that_of_the_workspace(box):
    app = {"packages/app/package.json": {"name": "app", "dependencies": {"lib": "*"}}}
    root = workspace(box, "tsc", PACKAGES | app, types="dist/index.d.ts")
    manifest = json.loads((root / "package.json").read_text())
    write(root / "package.json", json.dumps(manifest | {"scripts": {"build": "make"}}))
    assert "Run `npm run build`" in box.chat().check(root / "packages/app").text()


@pytest.mark.everyday("tsc")
@pytest.mark.parametrize("server", CHECKERS)
def test_types_that_a_generator_rewrites_among_the_packages_are_followed(box, server):
    root = project_for(box, server, CONFIG | NEEDS_DEP | {"src/a.ts": BAD})
    install(root)
    write(root / "node_modules/dep/index.d.ts", 'export * from "./made/types";\n')
    write(made := root / "node_modules/dep/made/types.d.ts", TYPES)
    assert places(box.chat().check(root / "src")) == ["a.ts:3"]
    write(made, TYPES.replace("number", "number, y: number"))
    assert box.chat().check(root / "src").clean


@pytest.mark.everyday("tsc")
@pytest.mark.parametrize("server", CHECKERS)
def test_a_file_that_no_tsconfig_includes_is_named_as_that(box, server):
    aliased = {"compilerOptions": OPTIONS | {"paths": {"@/*": ["./src/*"]}}, "include": ["src"]}
    root = project_for(box, server, {"tsconfig.json": aliased, "src/library.ts": TYPESCRIPT.good})
    report = edit(box, root, "test/a.ts", TYPESCRIPT.calling.replace("./", "@/") + TYPESCRIPT.fault)
    assert places(report) == ["a.ts:4"] and 'Add it to "include" in tsconfig.json' in report.text()
    told = Run(committed(root), "other").shell("echo 'export const x = 1' > test/b.ts")
    assert "test/b.ts: no tsconfig includes it" in told


@pytest.mark.all_servers
@pytest.mark.parametrize("server", CHECKERS)
def test_a_project_that_names_another_by_its_path_is_answered_for_and_renamed_in(box, server):
    files = {f"{name}/tsconfig.json": CONFIG["tsconfig.json"] for name in ("lib", "app")} | {
        "lib/package.json": {"name": "lib", "types": "src/index.ts"},
        "lib/src/index.ts": TYPESCRIPT.good,
        "app/package.json": {"name": "app", "dependencies": {"lib": "file:../lib"}},
        "app/src/main.ts": CALLING + "export const table = { greet };\ntable.greet;\n",
        ".gitignore": "node_modules\n",
    }
    root = committed(project_for(box, server, files))
    sh(root, "mkdir app/node_modules && ln -s ../../lib app/node_modules/lib")
    change = box.chat().rename(root / "lib/src/index.ts", symbol="greet", new_name="hail", apply=True)
    assert change.complete and change.report.clean and "hail(" in (root / "app/src/main.ts").read_text()
    changed = TYPESCRIPT.changed.replace("greet", "hail")
    assert places(edit(box, root, "lib/src/index.ts", changed)) == ["main.ts:3"]
    assert json.loads(box.cli("why", "--json", root / "app/src/main.ts").stdout)["configs"] == [
        f"{root}/app/tsconfig.json"
    ]


def test_no_file_is_clean_while_the_base_of_its_config_is_broken(box):
    root = project_for(box, "tsc", {"tsconfig.json": {"extends": "./base"}, "base.json": "{", "a.ts": ""})
    assert "base.json has an error" in edit(box, root, "a.ts", "export {};\n").text()
    (root / "base.json").unlink()
    assert "base.json is missing" in box.chat().check(root / "a.ts").text()
    write(root / "base.json", "{}")
    assert box.chat().check(root / "a.ts").clean


def test_a_link_to_an_installed_file_from_elsewhere_keeps_the_server(box):
    files = {"node_modules/dep/index.d.ts": "export declare const one: number;", "a.ts": 'import "dep";'}
    root, chat = project_for(box, "tsc", files), box.chat()
    for number in range(3):
        assert chat.check(root / "a.ts").clean
        os.link(root / "node_modules/dep/index.d.ts", box.folder / f"link-{number}")
    assert len(box.events("spawned")) == 1


ALIASED = {"compilerOptions": OPTIONS | {"paths": {"lib": ["./libs/lib/src/index.ts"]}}}
INHERITING = {"extends": "../../tsconfig.base.json", "include": ["src"]}


@pytest.mark.everyday("tsc-with nx")
@pytest.mark.parametrize("marker", ["nx.json", "other.json"], ids=["with nx", "without"])
@pytest.mark.parametrize("server", CHECKERS)
def test_a_user_by_inherited_paths_is_answered_for_and_renamed_in(box, server, marker):
    files = {
        marker: {},
        "package.json": {},
        "tsconfig.base.json": ALIASED,
        "libs/lib/package.json": {"name": "lib"},
        "libs/lib/tsconfig.json": INHERITING,
        "libs/lib/src/index.ts": TYPESCRIPT.good,
        "apps/web/tsconfig.json": INHERITING,
        "apps/web/src/main.ts": CALLING,
    }
    root = project_for(box, server, files)
    (root / "tsconfig.json").unlink()
    change = box.chat().rename(committed(root) / "libs/lib/src/index.ts", symbol="greet", new_name="hail")
    assert change.complete and "main.ts" in change.diff
    assert places(edit(box, root, "libs/lib/src/index.ts", TYPESCRIPT.changed)) == ["main.ts:3"]


@pytest.mark.all_servers
def test_a_worktree_borrows_generated_files_while_their_inputs_agree(box):
    files = {
        "package.json": {"dependencies": {"dep": "1"}},
        "node_modules/dep/package.json": {},
        ".gitignore": "node_modules\ngenerated\n",
        "schema.prisma": "model User {}\n",
        "generated/library.ts": TYPESCRIPT.good,
    }
    run = Run(worktree(committed(project_for(box, "typescript-language-server", files)), "../tree"))
    calling = TYPESCRIPT.calling.replace("./", "./generated/")
    assert run.edit("a.ts", calling) == ""
    assert "a.ts:3:" in run.edit("a.ts", calling.replace('"you"', ""))
    assert "generated/library.ts is generated" in run.edit("a.ts", calling, "schema.prisma", "model Other {}")
    assert "error:" not in run.stop() and is_untouched(run.root)


@pytest.mark.everyday("typescript-language-server")
@pytest.mark.parametrize("server", CHECKERS)
def test_a_folder_that_is_moved_or_deleted_breaks_only_what_it_breaks(box, server):
    wrong = TYPESCRIPT.calling.replace("./", "./sub/").replace('"you"', "")
    run = Run(committed(project_for(box, server, {"sub/library.ts": TYPESCRIPT.good, "main.ts": wrong})))
    assert run.shell("mv sub other && sed -i s/sub/other/ main.ts") == ""
    assert "main.ts:1:" in run.shell("rm -r other")
