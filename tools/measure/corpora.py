"""Scratch copies of real projects. `tools/install corpora` fetches them."""

import json
import shutil
from collections.abc import Collection
from pathlib import Path

from support.sandbox import REPOSITORY

FETCHED = REPOSITORY / ".cache" / "corpora"
_TSCONFIG = {
    "compilerOptions": {
        "strict": True,
        "noEmit": True,
        "skipLibCheck": True,
        "target": "es2020",
        "module": "nodenext",
        "moduleResolution": "nodenext",
        "types": [],
    },
    "include": ["src"],
}
_REKA_UI_PARTS = (
    *("shared", "date", "Primitive", "Presence", "Collection", "ConfigProvider", "Popper", "RovingFocus"),
    *("Accordion", "Collapsible", "Tabs"),
)
_ESLINT_CONFIG = """import vue from "eslint-plugin-vue";
import typescript from "typescript-eslint";

export default [
  ...typescript.configs.recommended,
  ...vue.configs["flat/essential"],
  { files: ["**/*.vue"], languageOptions: { parserOptions: { parser: typescript.parser } } },
];
"""


def httpx(root: Path) -> Path:
    """httpx in `root`/httpx, with a .venv that has its dependencies."""
    return _python_package(root, "httpx")


def trio(root: Path) -> Path:
    """The same for trio, which has its tests in its package."""
    return _python_package(root, "trio")


def django(root: Path) -> Path:
    return _python_package(root, "django", "django-venv")


def litestar(root: Path) -> Path:
    """A typed package of some 300 files, which is checked by pyright."""
    _python_package(root, "litestar", "litestar-venv")
    (root / "pyrightconfig.json").write_text('{"include": ["litestar"], "venvPath": ".", "venv": ".venv"}\n')
    return root


def _python_package(root: Path, name: str, environment: str = "httpx-venv") -> Path:
    [site] = FETCHED.glob(f"{environment}/lib/python*/site-packages")
    shutil.copytree(site / name, root / name, ignore=shutil.ignore_patterns("__pycache__", "*.[pm]o"))
    (root / "pyproject.toml").write_text(f'[project]\nname = "{name}"\nrequires-python = ">=3.11"\n')
    (root / ".venv").symlink_to(FETCHED / environment)
    return root


def tanstack_query(root: Path) -> Path:
    """Three packages of TanStack Query as an npm workspace, in which each imports the others' source."""
    (root / "node_modules/@tanstack").mkdir(parents=True)
    (root / "package.json").write_text('{"private": true, "workspaces": ["packages/*"]}\n')
    options = {"strict": True, "noEmit": True, "target": "es2022", "module": "preserve", "types": []}
    for source in FETCHED.glob("tanstack/node_modules/@tanstack/*"):
        package = root / "packages" / source.name
        shutil.copytree(source / "src", package / "src", ignore=shutil.ignore_patterns("__tests__"))
        manifest = {"name": f"@tanstack/{source.name}", "type": "module", "types": "src/index.ts"}
        (package / "package.json").write_text(json.dumps(manifest))
        (package / "tsconfig.json").write_text(json.dumps({"compilerOptions": options, "include": ["src"]}))
        (root / "node_modules/@tanstack" / source.name).symlink_to(f"../../packages/{source.name}")
    return root


def zod(root: Path) -> Path:
    """zod's source in `root`/src. Its tests and benchmarks are left out, since they need other packages."""
    source = FETCHED / "zod/node_modules/zod/src"
    shutil.copytree(source, root / "src", ignore=shutil.ignore_patterns("tests", "benchmarks"))
    (root / "package.json").write_text('{"name": "zod", "type": "module"}\n')
    (root / "tsconfig.json").write_text(json.dumps(_TSCONFIG))
    return root


def reka_ui(root: Path, parts: Collection[str] = _REKA_UI_PARTS) -> Path:
    """Some folders of Reka UI's Vue source in `root`/src, with links to its packages, vue-tsc and ESLint."""
    installed = FETCHED / "reka-ui/node_modules"
    ignore = shutil.ignore_patterns("story", "*.test.ts", "*.story.vue")
    for part in parts:
        shutil.copytree(installed / "reka-ui/src" / part, root / "src" / part, ignore=ignore)
    (root / "node_modules").mkdir()
    for package in [*installed.glob("[@a-z]*"), installed / ".bin"]:
        (root / "node_modules" / package.name).symlink_to(package)
    (root / "eslint.config.js").write_text(_ESLINT_CONFIG)
    (root / "package.json").write_text('{"name": "app", "type": "module"}\n')
    modules = {"module": "preserve", "moduleResolution": "bundler", "paths": {"@/*": ["./src/*"]}}
    options = _TSCONFIG["compilerOptions"] | {"target": "esnext", "jsx": "preserve"} | modules
    (root / "tsconfig.json").write_text(json.dumps(_TSCONFIG | {"compilerOptions": options}))
    return root


def viem(root: Path) -> Path:
    """viem's source in `root`/src, with links to the packages that it imports."""
    installed = FETCHED / "viem/node_modules"
    ignore = shutil.ignore_patterns("_cjs", "_esm", "_types", "node_modules", "*.json", "*.md")
    shutil.copytree(installed / "viem", root / "src", ignore=ignore)
    (root / "node_modules").mkdir()
    for package in installed.glob("[@a-z]*"):
        if package.name != "viem":
            (root / "node_modules" / package.name).symlink_to(package)
    (root / "package.json").write_text('{"name": "viem", "type": "module"}\n')
    options = _TSCONFIG["compilerOptions"] | {"target": "es2022"}
    (root / "tsconfig.json").write_text(json.dumps(_TSCONFIG | {"compilerOptions": options}))
    return root
