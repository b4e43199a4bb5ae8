"""Edits that could fool the search for broken files, against real servers."""

import pytest

from support.projects import PYTHON, SAMPLES, TYPESCRIPT, use_server
from support.sandbox import write

ATTRIBUTES = """\
class C:
    def __init__(self) -> None:
        (
            self.a,
            self.b,
        ) = 1, 2
"""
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
    "an alias with a wildcard inside": (
        "tsc",
        {
            "tsconfig.json": '{"compilerOptions": {"paths": {"@/*": ["./parts/*/public.ts"]}}}',
            "parts/library/public.ts": TYPESCRIPT.good,
            "main.ts": calling("@/library"),
        },
        {"parts/library/public.ts": TYPESCRIPT.changed},
    ),
    "a folder with a dot in its name": (
        "tsc",
        {"library.v2/index.ts": TYPESCRIPT.good, "main.ts": calling("./library.v2")},
        {"library.v2/index.ts": TYPESCRIPT.changed},
    ),
    "a folder whose manifest names another entry": (
        "tsc",
        {
            "kit/package.json": '{"name": "kit", "types": "source/public.ts"}',
            "package.json": '{"workspaces": ["kit"]}',
            "kit/index.ts": "export {};\n",
            "kit/source/public.ts": TYPESCRIPT.good,
            "main.ts": calling("./kit"),
        },
        {"kit/source/public.ts": TYPESCRIPT.changed},
    ),
    "a relative import through rootDirs": (
        "tsc",
        {
            "tsconfig.json": '{"compilerOptions": {"rootDirs": [".", "made"]}}',
            "library.ts": "export {};\n",
            "made/library.words.ts": TYPESCRIPT.good,
            "main.ts": calling("./library.words"),
        },
        {"made/library.words.ts": TYPESCRIPT.changed},
    ),
    "a module with a platform's suffix": (
        "tsc",
        {
            "tsconfig.json": '{"compilerOptions": {"moduleSuffixes": [".ios", ""]}}',
            "library.ts": TYPESCRIPT.good,
            "library.ios.ts": TYPESCRIPT.good,
            "main.ts": TYPESCRIPT.calling,
        },
        {"library.ios.ts": TYPESCRIPT.changed},
    ),
    "the source of a referenced project's output": (
        "typescript-language-server",
        {
            "package.json": "{}",
            "tsconfig.json": '{"files": ["main.ts"], "references": [{"path": "kit"}]}',
            "kit/tsconfig.json": '{"compilerOptions": {"composite": true, "rootDir": "in", "outDir": "out"}}',
            "kit/in/library.ts": TYPESCRIPT.good,
            "kit/out/library.js": "export function greet(name) {}\n",
            "kit/out/library.d.ts": "export declare function greet(name: string): string;\n",
            "main.ts": calling("./kit/out/library.js"),
        },
        {"kit/in/library.ts": TYPESCRIPT.changed},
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
}


@pytest.mark.parametrize(("server", "files", "change"), FOUND.values(), ids=FOUND)
def test_the_broken_file_is_found(box, server, files, change):
    report = report_on(box, server, files, change)
    assert report.elsewhere_complete and broken(report) & {"main.py", "main.ts"}, report


def test_a_caller_that_imports_through_a_link_is_found(box):
    box.project("project", {}).joinpath("library.py").symlink_to("real.py")
    files = {"real.py": PYTHON.good, "main.py": PYTHON.calling}
    assert broken(report_on(box, "ty", files, {"real.py": PYTHON.changed})) == {"main.py"}


@pytest.mark.parametrize(
    ("link", "target", "module"), [("library.ts", "kit/real.ts", "./library"), ("link", "kit", "./link/real")]
)
def test_a_relative_import_is_followed_through_a_link(box, link, target, module):
    box.project("project", {}).joinpath(link).symlink_to(target)
    files = {"kit/real.ts": TYPESCRIPT.good, "main.ts": calling(module)}
    assert broken(report_on(box, "tsc", files, {"kit/real.ts": TYPESCRIPT.changed})) == {"main.ts"}


@pytest.mark.parametrize(
    ("file", "module"), [("library.ts", "./library.js"), ("library/index.ts", "./library")]
)
def test_the_users_of_another_module_with_the_same_name_are_not_asked(box, file, module):
    box.configure(languages={"typescript": {"servers": ["mock"]}})
    files = {file: TYPESCRIPT.good, "main.ts": calling(module)}
    root = box.project(
        "a", {"package.json": "{}"} | {f"{side}/{n}": files[n] for side in "xy" for n in files}
    )
    with box.chat().edit(root / "x" / file) as edit:
        write(root / "x" / file, TYPESCRIPT.changed)
    assert edit.report.elsewhere_complete
    assert len(box.records("textDocument/didOpen")) == len(files)


NEVER_CLEAN = {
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


@pytest.mark.parametrize(("server", "files", "change"), NEVER_CLEAN.values(), ids=NEVER_CLEAN)
def test_what_cannot_be_judged_is_not_called_clean(box, server, files, change):
    report = report_on(box, server, files, change)
    assert not report.clean and report.text()


def test_a_deletion_hides_nothing_when_only_the_importer_was_checked_before(box):
    files = {"library.py": "from impl import *\n", "impl.py": PYTHON.good, "main.py": PYTHON.calling}
    root, chat = box.project("project", PYTHON.config | files), box.chat()
    assert chat.check(root / "library.py", root / "impl.py").clean
    with chat.edit(root / "impl.py") as edit:
        (root / "impl.py").unlink()
    assert "main.py" in broken(edit.report) or not edit.report.elsewhere_complete


HARMLESS = {
    "a new module with a common name": (
        {"shop/cart.py": "from absent.db import models\n"},
        {"blog/models.py": "x = 1\n"},
    ),
    "a move of a module with a common name": (
        {"shop/cart.py": "from absent.db import models\n", "a/models.py": "x = 1\n"},
        {"a/models.py": None, "b/models.py": "x = 1\n"},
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


@pytest.mark.parametrize("server", ["ty", "pyright"])
@pytest.mark.parametrize(("files", "change"), HARMLESS.values(), ids=HARMLESS)
def test_a_harmless_edit_beside_an_old_error_is_clean(box, server, files, change):
    report = report_on(box, server, files, change)
    assert report.clean, report.text()


@pytest.mark.parametrize(
    ("header", "is_sealed"),
    [
        ("export function f(a: string): number {", True),
        ("export function f(): { a: number; b: string } | null {", True),
        ("export default function (): { a: number } {", True),
        ("export const f: () => number = () => {", True),
        ("export const f: Handler<A, B> = async (a, b) => {", True),
        ("export function f(a: { b: number }) {", False),
        ("export function f(): { a: number } & {", False),
        ("export const f = (a: number) => {", False),
        ("export const a: number = 1, f = () => {", False),
    ],
)
def test_only_a_body_that_cannot_change_a_type_spares_the_search(box, header, is_sealed):
    box.configure(languages={"typescript": {"servers": ["mock"]}})
    root = box.project("a", {"lib.ts": f"{header}\n  one\n}}\n", "main.ts": 'export * from "./lib";\n'})
    with box.chat().edit(root / "lib.ts"):
        write(root / "lib.ts", f"{header}\n  two\n}}\n")
    assert len(box.records("textDocument/didOpen")) == (1 if is_sealed else 2)
