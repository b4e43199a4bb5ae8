"""The linters that a project configures, beside its checker."""

import os

import pytest

from support.environments import edit, places, worktree
from support.projects import PYTHON, TYPESCRIPT, project_for
from support.runs import Run, committed
from support.sandbox import SERVERS, until, write

RUFF = {"pyproject.toml": '[tool.ruff.lint]\nselect = ["F"]\n[tool.ruff]\nexclude = ["made"]\n'}
ESLINT = 'export default [{ rules: { "no-debugger": 2, "no-console": 1 } }, { ignores: ["made"] }];\n'
BIOME = (
    '{"files": {"includes": ["**", "!made"]}, "linter": {"rules": {"recommended": false,'
    ' "suspicious": {"noDebugger": "error", "noConsole": "warn"}}}}'
)
OXLINT = '{"ignorePatterns": ["made"], "rules": {"no-debugger": "error", "no-console": "warn"}}'
CONFIGS = {
    "eslint": ("eslint.config.mjs", ESLINT),
    "biome": ("biome.json", BIOME),
    "oxlint": (".oxlintrc.json", OXLINT),
}


def with_linters(box, files):
    """They are installed in the project, as most have them."""
    root = project_for(box, "tsc", {"package.json": {"type": "module"}} | files)
    installed = SERVERS / "linters/node_modules"
    for name in ("eslint", "typescript-eslint", *(f".bin/{each}" for each in os.listdir(installed / ".bin"))):
        if not os.path.lexists(link := root / "node_modules" / name):
            link.symlink_to(installed / name)
    return root


def test_only_what_is_new_is_told_with_its_source_and_once(box):
    box.configure(max_servers=1)
    root = project_for(box, "ty", RUFF | {"main.py": "import re\n", "made/a.py": ""})
    report = edit(box, root, "main.py", "import re\nimport os\n\nprint(missing)\n" + PYTHON.fault)
    found = [(each.line, each.source, each.code) for each in report.diagnostics]
    assert found == [(2, "ruff", "F401"), (4, "ty", "unresolved-reference"), (5, "ty", "invalid-assignment")]
    assert "error: ruff: `os` imported but unused" in report.text()
    assert edit(box, root, "made/a.py", "import os\n").clean
    assert len(box.chat().check(root / "main.py").diagnostics) == 4 and len(box.events("spawned")) == 1


@pytest.mark.all_servers
def test_a_linters_error_from_a_command_stays_on_the_account_until_it_is_fixed(box):
    run = Run(committed(project_for(box, "ty", RUFF | {"main.py": "import re\n", "other.py": ""})))
    assert "main.py:2:9: error: ruff:" in run.shell("echo 'title = f\"\"' >> main.py")
    assert run.edit("main.py", '# moved\nimport re\ntitle = f""\n') == ""
    assert "main.py:3:9" in (told := run.stop()) and "`re`" not in told
    run.prompt()
    assert run.edit("main.py", "import re\n") == run.stop() == ""


def test_the_old_findings_of_a_file_that_did_not_parse_are_not_new(box):
    root = project_for(box, "ty", RUFF | {"main.py": "import re\n"})
    assert {each.source for each in edit(box, root, "main.py", "import re\nx = (\n").diagnostics} == {"ty"}
    assert edit(box, root, "main.py", "import re\nx = 1\n").clean


def test_a_linter_follows_its_config_and_is_never_clean_without_one(box):
    root = project_for(box, "ty", {"ruff.toml": 'lint.select = ["E"]\n', "main.py": "import re\n"})
    assert box.chat().check(root / "main.py").clean
    write(root / "ruff.toml", 'lint.select = ["F"]\n')
    assert places(box.chat().check(root / "main.py")) == ["main.py:1"]
    write(root / "ruff.toml", "lint.select = [\n")
    report = edit(box, root, "main.py", "x = 1\n")
    assert not report.clean and "ruff cannot load its config" in report.text()


def test_ruff_lints_the_files_that_its_config_includes_and_no_others(box):
    config = 'lint.select = ["F"]\ninclude = ["src/*.py", "bin/*"]\n'
    root, text = project_for(box, "ty", {"ruff.toml": config}), "#!/usr/bin/env python3\nimport os\n"
    found = {name: places(edit(box, root, name, text)) for name in ("src/a.py", "bin/tool", "b.py", "script")}
    assert found == {"src/a.py": ["a.py:2"], "bin/tool": ["tool:2"], "b.py": [], "script": []}


@pytest.mark.all_servers
@pytest.mark.parametrize("linter", CONFIGS)
def test_a_script_that_a_linter_leaves_out_is_clean(box, linter):
    root = with_linters(box, dict([CONFIGS[linter]]))
    assert edit(box, root, "tool", "#!/usr/bin/env node\ndebugger;\n").clean


@pytest.mark.all_servers
def test_eslint_lints_a_script_that_its_config_names(box):
    root = with_linters(box, {"eslint.config.mjs": ESLINT.replace("{ rules", '{ files: ["tool"], rules')})
    assert places(edit(box, root, "tool", "#!/usr/bin/env node\ndebugger;\n")) == ["tool:2"]


def with_mock_linter(box, **options):
    linter = box.mock_linter(**options)
    box.configure(languages={"python": {"linters": ["lint"]}}, servers={"lint": linter})
    return committed(project_for(box, "ty", {"main.py": ""}))


def test_a_slow_linter_does_not_hold_up_the_checker_and_its_findings_follow(box):
    run = Run(with_mock_linter(box))
    told = run.edit("main.py", PYTHON.fault + '"""\nHOLD gate\nERROR late\n"""\n')
    assert "main.py:1:" in told and "late" not in told.replace("later", "")
    box.open_gate("gate")
    assert "main.py:4:1: error: lint: " in run.stop()


def test_a_broken_linter_hides_nothing_and_is_named_once(box):
    run = Run(with_mock_linter(box, exit=3))
    told = run.edit("main.py", PYTHON.fault)
    assert "main.py:1:" in told and "lint ended" in told
    assert run.edit("main.py", PYTHON.fault + "x = 1\n") == ""


@pytest.mark.all_servers
def test_a_linters_memory_counts_and_it_ends_with_its_server(box):
    box.chat().check(with_mock_linter(box, ballast=200) / "main.py")
    until(lambda: box.servers()[0]["memory_mib"] > 200)


@pytest.mark.all_servers
def test_what_is_configured_and_not_installed_is_named_once(box):
    missing = {"command": ["no-such-program"]}
    box.configure(servers={"pyright": missing, "ruff": missing})
    root = committed(box.project("app", {"pyproject.toml": "[tool.pyright]\n[tool.ruff]\n", "a.py": ""}))
    told = (run := Run(root)).edit("a.py", "x = 1\n")
    assert "configures pyright" in told and "ty stands in" in told and "ruff lints nothing" in told
    assert run.edit("a.py", "x = 2\n") == run.stop() == ""
    assert "problem The project configures pyright" in box.cli("doctor", root).stdout
    assert "ty stands in" in box.cli("check", root).stderr


@pytest.mark.all_servers
@pytest.mark.parametrize("linter", CONFIGS)
def test_each_linter_fails_where_its_command_would(box, linter):
    name, config = CONFIGS[linter]
    root = with_linters(box, {name: config, "main.js": "debugger;\n"})
    report = edit(box, root, "main.js", "debugger;\nconsole.log(1);\nif (Math.PI) { debugger; }\n")
    assert [(each.line, each.source) for each in report.diagnostics] == [(3, linter)]
    assert edit(box, root, "main.js", "debugger;\n").clean
    assert edit(box, root, "made/a.js", "debugger;\n").clean
    write(root / name, config[:-9])
    report = edit(box, root, "main.js", "export {};\n")
    assert not report.clean and linter in report.text()


@pytest.mark.all_servers
def test_one_rule_in_three_linters_is_one_finding(box):
    root = with_linters(box, dict(CONFIGS.values()) | {"main.js": ""})
    report = edit(box, root, "main.js", "debugger;\n")
    assert places(report) == ["main.js:1"] and report.elsewhere_complete


@pytest.mark.all_servers
def test_a_linter_that_knows_types_sees_other_files_as_they_are(box):
    config = (
        'import ts from "typescript-eslint";\n'
        'export default [ts.configs.base, { files: ["*.ts"],'
        ' rules: { "@typescript-eslint/no-unsafe-call": 2 },'
        " languageOptions: { parserOptions: { projectService: true } } }];\n"
    )
    files = {"eslint.config.mjs": config, "library.ts": TYPESCRIPT.good, "main.ts": TYPESCRIPT.calling}
    root = with_linters(box, files)
    assert box.chat().check(root / "main.ts", root / "library.ts", timeout=120).clean
    write(root / "library.ts", TYPESCRIPT.good + "export const more = () => 1;\nexport let any: any;\n")
    using = 'import { more, any } from "./library";\nmore();\nany();\n'
    assert places(edit(box, root, "main.ts", using)) == ["main.ts:3"]


@pytest.mark.all_servers
def test_a_worktree_is_linted_by_the_main_checkouts_eslint(box):
    root = with_linters(box, {"eslint.config.mjs": ESLINT, "main.js": "", ".gitignore": "node_modules\n"})
    own = worktree(committed(root), "../beside")
    assert places(edit(box, own, "main.js", "debugger;\n")) == ["main.js:1"]


@pytest.mark.all_servers
def test_eslint_follows_a_module_that_its_config_imports(box):
    config = 'import rules from "./rules.mjs";\nexport default [{ rules }];\n'
    files = {"eslint.config.mjs": config, "rules.mjs": "export default {};\n", "main.js": "debugger;\n"}
    root = with_linters(box, files)
    assert box.chat().check(root / "main.js", timeout=120).clean
    write(root / "rules.mjs", 'export default { "no-debugger": 2 };\n')
    assert places(box.chat().check(root / "main.js", timeout=120)) == ["main.js:1"]


def test_a_finding_is_told_beside_another_kind_of_error_on_its_line(box):
    root = project_for(box, "ty", RUFF | {"main.py": "def f(): ...\n"})
    report = edit(box, root, "main.py", 'def f(): ...\n\n\ndef f(a: int = ""): ...\n')
    assert {each.code for each in report.diagnostics} >= {"F811", "invalid-parameter-default"}


@pytest.mark.all_servers
@pytest.mark.parametrize("name", ["ruff.toml", "pyproject.toml"])
def test_a_stricter_config_is_not_clean_while_other_files_fail_it(box, name):
    def config(rule):
        return f'[{"tool.ruff." * (name != "ruff.toml")}lint]\nselect = ["{rule}"]\n'

    root = project_for(box, "ty", {name: config("E"), "main.py": "import re\n", "fine.py": ""})
    assert edit(box, root, name, config("W")).clean
    run = Run(committed(root))
    told = run.shell(f"sed -i s/W/F/ {name}")
    assert f"main.py: ruff finds errors that may be new, since {name} changed" in told and "fine" not in told
    assert "ruff cannot load its config" in edit(box, root, name, config("no such rule")).text()


def test_another_tools_table_in_a_linters_config_raises_no_doubt(box):
    root = project_for(box, "ty", RUFF | {"main.py": "import re\n"})
    assert edit(
        box, root, "pyproject.toml", RUFF["pyproject.toml"] + "\n# Another tool.\n[tool.other]\nkey = 1\n"
    ).clean


def test_a_deleted_module_changes_the_order_of_imports_that_ruff_wants(box):
    main = "import json\n\nimport aaa\nimport zzz\n"
    root = project_for(
        box, "ty", {"ruff.toml": 'lint.select = ["I"]\n', "aaa.py": "", "zzz.py": "", "main.py": main}
    )
    chat = box.chat()
    assert chat.check(root / "main.py").clean
    chat.before_edit(root / "zzz.py")
    (root / "zzz.py").unlink()
    report = chat.after_edit(root / "zzz.py")
    assert places(report) == ["main.py:4"] and not report.elsewhere_complete
    assert "main.py: ruff finds errors that may be new, since zzz.py came or went" in report.text()
    assert [each.code for each in chat.check(root / "main.py").diagnostics] == ["I001", "import-not-found"]


@pytest.mark.all_servers
@pytest.mark.parametrize("linter", CONFIGS)
def test_each_linters_stricter_config_names_the_files_that_fail_it(box, linter):
    name, config = CONFIGS[linter]
    lax = config.replace('"error"', '"off"').replace(": 2", ": 0")
    root = with_linters(box, {name: lax, "main.js": "debugger;\n", "made/a.js": "debugger;\n"})
    assert [each.paths for each in edit(box, root, name, config).caveats] == [[f"{root}/main.js"]]


@pytest.mark.everyday
@pytest.mark.parametrize("breaker", ["first", "second"])
def test_an_error_that_is_brought_back_beside_a_finding_is_owed_once(box, breaker):
    root = project_for(box, "ty", RUFF | {"main.py": ""})
    chats = {name: box.chat(name) for name in ("first", "second")}
    with chats["first"].edit(root / "main.py"):
        write(root / "main.py", PYTHON.fault)
    write(root / "main.py", "")
    with chats[breaker].edit(root / "main.py"):
        write(root / "main.py", PYTHON.fault + "import os\n")
        assert len(chats["first"].account().errors) == 1  # it cannot know better yet
    owed = {name: [each.line for each in chat.account().errors] for name, chat in chats.items()}
    assert owed == {"first": [], "second": []} | {breaker: [1, 2]}


def test_a_finding_in_anothers_overlapping_edit_is_not_a_joint_error(box):
    root = project_for(box, "ty", {"ruff.toml": "lint.select = [\n", "a.py": "", "b.py": ""})
    first, second = box.chat("first"), box.chat("second")
    with second.edit(root / "b.py") as made:
        write(root / "b.py", "def b(): ...\n")
        with first.edit(root / "a.py"):
            write(root / "a.py", "import os\n\n\ndef a(): ...\n")
        write(root / "ruff.toml", 'lint.select = ["F"]\n')
    assert made.report.clean and second.account().clean


@pytest.mark.everyday
@pytest.mark.parametrize(
    "command",
    [
        "sed -i s/W/F/ base.toml",
        "sed -i s/W/F/ base.toml && echo 'x = 1' >> main.py",
        "sed -i s/3.8/3.12/ pyproject.toml",
    ],
    ids=["a base", "beside an edit", "the version of Python"],
)
def test_whatever_makes_ruff_stricter_casts_doubt_on_what_now_fails(box, command):
    files = {
        "pyproject.toml": '[project]\nrequires-python = ">=3.8"\n[tool.ruff]\nextend = "base.toml"\n',
        "base.toml": 'lint.select = ["W", "UP035"]\n',
        "main.py": "from typing import Sequence\n",
    }
    root = committed(project_for(box, "ty", files))
    assert "main.py: ruff finds errors that may be new" in Run(root).shell(command)


def test_an_unrelated_new_file_casts_no_doubt_on_old_findings(box):
    files = {"ruff.toml": 'lint.select = ["Q"]\n', "library.py": PYTHON.good}
    root = committed(project_for(box, "ty", files | {"main.py": PYTHON.calling.replace('"', "'")}))
    assert [each.code for each in box.chat().check(root / "main.py").diagnostics] == ["Q000"]
    told = Run(root).edit("library.py", PYTHON.changed, "new.py", "")
    assert "main.py:3:" in told and "ruff" not in told


@pytest.mark.all_servers
def test_eslint_8_takes_its_config_from_package_json(box, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{SERVERS}/lowest/eslint/node_modules/.bin")
    manifest = {"eslintConfig": {"root": True, "rules": {"no-debugger": "error"}}}
    root = project_for(box, "tsc", {"package.json": manifest, "a.js": ""})
    assert "no-debugger" in edit(box, root, "a.js", "debugger;\n").text()


@pytest.mark.all_servers
def test_a_worktree_lints_with_the_main_checkouts_plugins(box):
    config = 'import ts from "typescript-eslint";\nexport default ts.configs.recommended;\n'
    root = with_linters(box, {"eslint.config.mjs": config, ".gitignore": "node_modules\n", "a.ts": ""})
    report = edit(box, worktree(committed(root), "../tree"), "a.ts", "export let a: any;\n")
    assert "no-explicit-any" in report.text()


SORTING = {"pyproject.toml": '[tool.ruff.lint]\nselect = ["I"]\n'}


def test_code_actions_have_the_linters_fix_and_not_its_way_to_hide_the_finding(box):
    root = project_for(box, "ty", SORTING | {"main.py": "import sys\nimport os\n\nprint(os, sys)\n"})
    chat = box.chat()
    [action] = [each for each in chat.code_actions(root / "main.py", 1) if "Ruff" in each.title]
    assert chat.apply(action).clean and (root / "main.py").read_text().startswith("import os\nimport sys\n")


def test_a_rename_and_a_move_leave_imports_in_the_linters_order(box):
    main = "import os\n\nfrom alpha import one, two\nfrom beta import three\n\nprint(os, one, two, three)\n"
    files = {"alpha.py": "one = two = 1\n", "beta.py": "three = 3\n", "main.py": main}
    root = project_for(box, "pyright", SORTING | files)
    chat = box.chat()
    assert chat.rename(root / "alpha.py", symbol="one", new_name="zero", apply=True).report.clean
    assert chat.move(root / "alpha.py", root / "gamma.py", apply=True).report.clean
    wanted = "import os\n\nfrom beta import three\nfrom gamma import two, zero\n"
    assert (root / "main.py").read_text().startswith(wanted)


ORDERS = {
    "eslint": ("eslint.config.mjs", 'export default [{ rules: { "sort-imports": 2 } }];\n'),
    "biome": ("biome.json", '{"assist": {"actions": {"source": {"organizeImports": "on"}}}}'),
}


@pytest.mark.all_servers
@pytest.mark.parametrize(("name", "config"), ORDERS.values(), ids=ORDERS)
def test_a_rename_leaves_a_scripts_imports_in_order(box, name, config):
    main = 'import { one, two } from "./a.js";\n\nexport const all = [one, two];\n'
    options = {
        "compilerOptions": {"checkJs": True, "noEmit": True, "module": "preserve"},
        "include": ["*.js"],
    }
    files = {
        "tsconfig.json": options,
        "a.js": "export const one = 1;\nexport const two = 2;\n",
        "main.js": main,
    }
    root = with_linters(box, {name: config} | files)
    box.chat().rename(root / "a.js", symbol="one", new_name="zero", apply=True)
    assert (root / "main.js").read_text().startswith("import { two, zero }")
