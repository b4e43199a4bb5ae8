"""Tiny projects for the real servers: a library with one function, and a file that calls it."""

import json
from typing import NamedTuple

from support.sandbox import SERVERS


class Sample(NamedTuple):
    library: str
    good: str
    # The same function with one more parameter.
    changed: str
    caller: str
    # Its last line is the call.
    calling: str
    # One line with one error.
    fault: str
    # One line in which the unknown name `missing` follows an emoji.
    after_emoji: str
    config: dict[str, str]


PYTHON = Sample(
    "library.py",
    "def greet(name: str) -> str:\n    return name\n",
    "def greet(name: str, times: int) -> str:\n    return name * times\n",
    "main.py",
    'from library import greet\n\nmessage = greet("you")\n',
    'wrong: int = "text"\n',
    'print("😀", missing)\n',
    {"pyproject.toml": ""},
)
TYPESCRIPT = Sample(
    "library.ts",
    "export function greet(name: string): string {\n  return name;\n}\n",
    "export function greet(name: string, times: number): string {\n  return name + times;\n}\n",
    "main.ts",
    'import { greet } from "./library";\n\nexport const message = greet("you");\n',
    'export const wrong: number = "text";\n',
    'export const pair = ["😀", missing];\n',
    {"tsconfig.json": '{"compilerOptions": {"strict": true}}'},
)
C = Sample(
    "library.h",
    "int greet(int name);\n",
    "int greet(int name, int times);\n",
    "main.c",
    '#include "library.h"\n\nint main(void) { return greet(1); }\n',
    "int wrong = unknown;\n",
    "int pair = /* 😀 */ missing;\n",
    {"compile_flags.txt": "-xc\n"},
)

SAMPLES = {
    "ty": PYTHON,
    "pyright": PYTHON,
    "typescript-language-server": TYPESCRIPT,
    "tsc": TYPESCRIPT,
    "clangd": C,
}
# The servers that every test run has.
EVERYDAY = list(SAMPLES)


def use_server(box, server, root):
    """Make this server the one for the root, in the way that a user would."""
    if SAMPLES[server] is PYTHON:
        box.configure(languages={"python": {"servers": [server]}})
    if server == "tsc":
        installed = SERVERS / "typescript7/node_modules"
        (root / "node_modules/.bin").mkdir(parents=True, exist_ok=True)
        (root / "node_modules/typescript").symlink_to(installed / "typescript")
        (root / "node_modules/.bin/tsc").symlink_to(installed / ".bin/tsc")


def project_for(box, server, files):
    """A project of these files, with a config for the server. A table is saved as JSON."""
    texts = {name: json.dumps(each) if isinstance(each, dict) else each for name, each in files.items()}
    use_server(box, server, root := box.project("project", SAMPLES[server].config | texts))
    return root


def texts_in(root, names):
    return {name: (root / name).read_bytes().decode() for name in names}


def workspace(box, server, files, *, types="src/index.ts"):
    """An npm workspace in which the package `app` uses the package `lib`."""
    config = {"compilerOptions": {"strict": True, "module": "preserve", "lib": ["es5"]}, "include": ["src"]}
    manifests = {
        "package.json": {"workspaces": ["packages/*"]},
        ".gitignore": "dist\nnode_modules\n",
        "packages/lib/package.json": {"name": "lib", "types": types},
        "packages/app/package.json": {"name": "app"},
    }
    configs = {f"packages/{name}/tsconfig.json": config for name in ("lib", "app")}
    root = project_for(box, server, manifests | configs | files)
    (root / "tsconfig.json").unlink()
    (root / "node_modules").mkdir(exist_ok=True)
    (root / "node_modules/lib").symlink_to("../packages/lib")
    return root


def real_project(box, server, name="project"):
    sample = SAMPLES[server]
    root = box.project(name, {sample.library: sample.good, sample.caller: sample.calling, **sample.config})
    use_server(box, server, root)
    return root


GO = Sample(
    "library.go",
    "package main\n\nfunc greet(name string) string { return name }\n",
    "package main\n\nfunc greet(name string, _ int) string { return name }\n",
    "main.go",
    'package main\n\nfunc main() { greet("you") }\n',
    'var wrong int = "text"\n',
    "var pair = /* 😀 */ missing\n",
    {"go.mod": "module example.invalid/project\n\ngo 1.22\n"},
)
RUST = Sample(
    "src/library.rs",
    "pub fn greet(name: &str) -> &str {\n    name\n}\n",
    "pub fn greet(name: &str, _times: u8) -> &str {\n    name\n}\n",
    "src/lib.rs",
    'pub mod library;\n\npub fn message() -> &\'static str { library::greet("you") }\n',
    'pub fn wrong() -> u8 { "text" }\n',
    "pub fn pair() { /* 😀 */ missing }\n",
    {"Cargo.toml": '[package]\nname = "project"\nversion = "0.1.0"\nedition = "2021"\n'},
)
