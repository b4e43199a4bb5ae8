"""Components and modules in one project, with the framework's checker and without it."""

import json
import re
from typing import NamedTuple

import pytest

from support.environments import edit, places, worktree
from support.projects import project_for
from support.runs import Run, committed, sh
from support.sandbox import SERVERS, write

OPTIONS = {"strict": True, "module": "preserve", "target": "es2022", "skipLibCheck": True, "types": []}
CONFIG = {"compilerOptions": OPTIONS | {"noEmit": True}, "include": ["src"]}
TOTAL = "export function total(count: number): number {\n  return count;\n}\n"
LONGER = TOTAL.replace("count: number", "count: number, price: number")


class Framework(NamedTuple):
    checker: str
    command: str
    # It has the property `label`, and calls `total` in line 5.
    card: str
    # It shows the card in line 4.
    page: str
    # A module that names the card's property in line 3.
    module: str


IMPORT = 'import { total } from "./total";\n'
FRAMEWORKS = {
    "vue": Framework(
        "vue-tsc",
        "vue-tsc --pretty false",
        f'<script setup lang="ts">\n{IMPORT}defineProps<{{ label: string }}>();\n</script>\n'
        "<template>{{ total(1) }}</template>\n",
        '<script setup lang="ts">\nimport Card from "./Card.vue";\n</script>\n'
        '<template><Card label="one" /></template>\n',
        'import Card from "./Card.vue";\n\nexport const label: InstanceType<typeof Card>["label"] = "one";\n',
    ),
    "svelte": Framework(
        "svelte-language-server",
        "svelte-check --output human",
        f'<script lang="ts">\n{IMPORT}let props: {{ label: string }} = $props();\n</script>\n'
        "<p>{total(1)}</p>\n",
        '<script lang="ts">\nimport Card from "./Card.svelte";\n</script>\n<Card label="one" />\n',
        'import Card from "./Card.svelte";\n\nconst label: Parameters<typeof Card>[1]["label"] = "one";\n',
    ),
    "astro": Framework(
        "@astrojs/check",
        "astro-check --minimumSeverity error",
        f"---\n{IMPORT}interface Props {{ label: string }}\n---\n<p>{{total(1)}}</p>\n",
        '---\nimport Card from "./Card.astro";\n---\n<Card label="one" />\n',
        'import Card from "./Card.astro";\n\nconst label: Parameters<typeof Card>[0]["label"] = "one";\n',
    ),
}
each_framework = pytest.mark.parametrize("name", FRAMEWORKS)
real = pytest.mark.all_servers


def project(box, name, more=None, *, server="typescript-language-server"):
    sample = FRAMEWORKS[name]
    files = {
        "package.json": {"name": "app", "type": "module"},
        "tsconfig.json": CONFIG,
        ".gitignore": "node_modules\n.svelte-kit\n",
        "src/total.ts": TOTAL,
        "src/main.ts": sample.module,
        f"src/Card.{name}": sample.card,
        f"src/Page.{name}": sample.page,
    }
    return committed(project_for(box, server, files | (more or {})))


def install(root, name):
    (root / "node_modules").mkdir(exist_ok=True)
    for package in (SERVERS / "frameworks" / name / "node_modules").iterdir():
        (root / "node_modules" / package.name).symlink_to(package)
    return root


@pytest.mark.all_servers
@real
@each_framework
def test_edits_are_answered_for_in_both_directions(box, name):
    root, card = install(project(box, name), name), FRAMEWORKS[name].card
    assert places(edit(box, root, "src/total.ts", LONGER)) == [f"Card.{name}:5"]
    assert edit(box, root, "src/total.ts", TOTAL).clean
    report = edit(box, root, f"src/Card.{name}", card.replace("label: string", "label: number"))
    assert places(report) == [f"Page.{name}:4", "main.ts:3"]
    assert edit(box, root, f"src/Card.{name}", card).clean
    assert places(edit(box, root, f"src/Card.{name}", card.replace("(1)", "('')"))) == [f"Card.{name}:5"]
    assert edit(box, root, f"src/Card.{name}", "\n" * (name != "astro") + card.replace("(1)", "('') ")).clean


@pytest.mark.all_servers
@real
@each_framework
def test_components_that_a_command_makes_changes_and_removes_are_followed(box, name):
    run = Run(install(project(box, name), name))
    told = run.shell(f"sed -i 's/label: string/label: number/' src/Card.{name}")
    assert f"Page.{name}:4" in told and "main.ts:3" in told
    assert "error" not in run.shell(f"git checkout src; cp src/Card.{name} src/Other.{name}")
    assert f"Other.{name}:5" in run.edit("src/total.ts", LONGER)
    run.edit("src/total.ts", TOTAL)
    told = run.shell(f"rm src/Card.{name}")
    assert f"Page.{name}:2" in told and "main.ts:1" in told
    run.shell(f"cp src/Other.{name} src/Card.{name}")
    assert run.stop() == ""


@pytest.mark.all_servers
@real
@each_framework
def test_components_that_are_deleted_one_after_another_leave_the_program(box, name):
    root, chat = install(project(box, name), name), box.chat()
    assert chat.check(root / "src", timeout=120).clean
    for stem, broken in (("Page", []), ("Card", ["main.ts:1"])):
        with chat.edit(root / f"src/{stem}.{name}", timeout=120) as made:
            (root / f"src/{stem}.{name}").unlink()
        assert places(made.report) == broken and made.report.elsewhere_complete


@pytest.mark.all_servers
@real
@each_framework
def test_check_gives_what_the_frameworks_own_checker_gives(box, name):
    card = FRAMEWORKS[name].card.replace("label: string", "label: number")
    root = install(project(box, name, {"src/total.ts": LONGER, f"src/Card.{name}": card}), name)
    output = sh(root, f"NO_COLOR=1 node_modules/.bin/{FRAMEWORKS[name].command}", check=False).stdout
    theirs = re.findall(r"(\w+\.\w+)[:(](\d+)[:,](\d+)", re.sub(r"\x1b\[\d+m", "", output))
    errors = (each for each in box.chat().check(root / "src").diagnostics if each.severity == "error")
    ours = [(each.path.rpartition("/")[2], str(each.line), str(each.column)) for each in errors]
    assert sorted(ours) == sorted(theirs) and len(ours) == 3


@pytest.mark.all_servers
@real
@each_framework
def test_references_renames_and_moves_reach_components(box, name):
    root, chat = install(project(box, name), name), box.chat()
    found = chat.references(root / "src/total.ts", symbol="total")
    assert found.complete and f"Card.{name}:5" in found.text()
    assert chat.rename(root / "src/total.ts", symbol="total", new_name="sum", apply=True).report.clean
    assert (root / f"src/Card.{name}").read_text() == re.sub("(?<!/)total", "sum", FRAMEWORKS[name].card)
    assert chat.move(root / "src/total.ts", root / "src/sum.ts", apply=True).report.clean
    assert chat.move(root / f"src/Card.{name}", root / f"src/Tile.{name}", apply=True).report.clean
    assert chat.check(root / "src").clean


@real
def test_a_rename_spells_out_sveltes_shorthand_and_names_a_store_as_left_out(box):
    script = '<script lang="ts">\nimport { title } from "./names";\n</script>\n'
    files = {"src/names.ts": 'export const title = "";\n', "src/Named.svelte": script + "<p {title}></p>\n"}
    root = install(project(box, "svelte", files), "svelte")
    assert box.chat().rename(root / "src/names.ts", symbol="title", new_name="hint", apply=True).report.clean
    assert "<p title={hint}>" in (root / "src/Named.svelte").read_text()
    write(root / "src/Store.svelte", script.replace("title", "hint") + "{$hint}\n")
    found = box.chat().references(root / "src/names.ts", symbol="hint")
    assert not found.complete and "as a store" in found.text()


@real
def test_a_rename_reaches_a_property_that_a_vue_template_spells_with_a_hyphen(box):
    vue = FRAMEWORKS["vue"]
    files = {
        "src/main.ts": "",
        "src/Card.vue": vue.card.replace("label", "myLabel"),
        "src/Page.vue": vue.page.replace("label", "my-label"),
    }
    root = install(project(box, "vue", files), "vue")
    assert (
        box.chat().rename(root / "src/Card.vue", symbol="myLabel", new_name="hint", apply=True).report.clean
    )
    assert '<Card hint="one" />' in (root / "src/Page.vue").read_text()


@pytest.mark.all_servers
@real
@each_framework
def test_a_worktree_reads_components_with_the_main_checkouts_checker(box, name):
    own = worktree(install(project(box, name), name), "../beside")
    assert places(edit(box, own, "src/total.ts", LONGER)) == [f"Card.{name}:5"]


@real
def test_sveltes_compiler_is_heard_and_a_broken_component_is_not_blamed_on_its_users(box):
    root, card = install(project(box, "svelte"), "svelte"), FRAMEWORKS["svelte"].card
    assert (
        places(edit(box, root, "src/Card.svelte", card + "<p bind:value={props}></p>\n"))[0]
        == "Card.svelte:6"
    )
    assert edit(box, root, "src/Card.svelte", card + '<style lang="scss">$a: 1; // b\n</style>\n').clean
    report = edit(box, root, "src/Card.svelte", card + "</div>\n")
    assert "Card.svelte:6" in places(report) and "Page.svelte" not in report.text()


@real
def test_sveltekit_gives_types_to_routes_once_they_are_generated(box):
    load = "export function load({ params }) {\n  return { id: params.id };\n}\n"
    page = '<script lang="ts">\nlet { data } = $props();\n</script>\n{data.id.length}\n'
    files = {
        "package.json": {"name": "app", "type": "module", "devDependencies": {"svelte": "5"}},
        "tsconfig.json": {"extends": "./.svelte-kit/tsconfig.json", "compilerOptions": OPTIONS},
        "svelte.config.js": "export default {};\n",
        "src/routes/[id]/+page.ts": load,
        "src/routes/[id]/+page.svelte": page,
    }
    root = install(project(box, "svelte", files), "svelte")
    sh(root, "node_modules/.bin/svelte-kit sync")
    assert box.chat().check(root / "src/routes").clean
    assert places(edit(box, root, "src/routes/[id]/+page.ts", load.replace("id:", "key:"))) == [
        "+page.svelte:4"
    ]
    for name, text in {"+page.ts": load, "+page.svelte": page}.items():
        report = edit(box, root, f"src/routes/new/[id]/{name}", text)
        assert not places(report) and "`npx svelte-kit sync`" in report.text()

    typed = 'import type { PageLoad } from "./$types";\nexport const load: PageLoad = () => ({ id: "" });\n'
    write(root / "src/routes/new/[id]/+page.ts", typed)
    sh(root, "node_modules/.bin/svelte-kit sync")
    assert box.chat().check(root / "src/routes/new").clean
    assert "sync" in edit(box, root, "src/routes/new/[id]/+page.ts", typed.replace("id:", "key:")).text()
    assert not places(edit(box, root, "src/routes/new/[id]/+page.svelte", page.replace(".id", ".key")))
    sh(root, "node_modules/.bin/svelte-kit sync")
    assert box.chat().check(root / "src/routes/new").clean


@real
def test_the_scripts_of_an_astro_page_are_checked_too(box):
    page = f"<p></p>\n<script>\n{IMPORT}total(2);\n</script>\n"
    root = install(project(box, "astro", {"src/Client.astro": page}), "astro")
    assert places(edit(box, root, "src/total.ts", LONGER)) == ["Card.astro:5", "Client.astro:4"]
    assert edit(box, root, "src/total.ts", TOTAL).clean
    assert not box.chat().references(root / "src/total.ts", symbol="total").complete
    report = edit(box, root, "src/posts.ts", 'export type { RenderResult } from "astro:content";\n')
    assert not places(report) and "`npx astro sync`" in report.text()
    assert edit(box, root, "src/Moved.astro", '---\nreturn Astro.redirect("/");\n---\n').clean
    assert places(edit(box, root, "src/Open.astro", "<p>{1 +}</p>\n<!-- open\n"))


@real
def test_a_config_that_only_refers_to_others_leads_to_the_components(box):
    app = {"compilerOptions": OPTIONS | {"composite": True}, "include": ["src"]}
    files = {
        "tsconfig.json": {"files": [], "references": [{"path": "tsconfig.app.json"}, {"path": "tests"}]},
        "tsconfig.app.json": app,
        "tests/tsconfig.json": {"compilerOptions": OPTIONS, "references": [{"path": "../tsconfig.app.json"}]},
        "tests/card.ts": FRAMEWORKS["vue"].module.replace("./", "../src/"),
    }
    root, card = install(project(box, "vue", files), "vue"), FRAMEWORKS["vue"].card
    report = edit(box, root, "src/Card.vue", card.replace("label: string", "label: number"))
    assert places(report) == ["Page.vue:4", "card.ts:3", "main.ts:3"]


@pytest.mark.all_servers
@each_framework
def test_without_its_checker_a_framework_is_named_once_and_nothing_is_blamed(box, name):
    root, sample = project(box, name, {"src/main.ts": ""}), FRAMEWORKS[name]
    run = Run(root)
    told = run.edit("src/total.ts", LONGER)
    assert f"`npm install -D {sample.checker}`" in told and "error" not in told
    assert run.edit("src/main.ts", sample.module) == ""
    assert run.edit(f"src/Card.{name}", sample.card + "\n") == run.stop() == ""
    assert not edit(box, root, "src/total.ts", TOTAL).clean
    assert edit(box, root, "src/total.ts", TOTAL.replace("return count", "return count + 1")).clean
    assert places(edit(box, root, "src/a.ts", f'export {{ default }} from "./None.{name}";\n')) == ["a.ts:1"]
    assert not box.chat().references(root / "src/total.ts", symbol="total").complete


@real
def test_installing_the_checker_ends_the_blindness(box):
    root = project(box, "vue")
    assert not edit(box, root, "src/total.ts", TOTAL + "export const one = 1;\n").clean
    install(root, "vue")
    assert places(edit(box, root, "src/total.ts", LONGER)) == ["Card.vue:5"]


@pytest.mark.all_servers
def test_a_declaration_for_all_components_does_not_make_a_named_import_a_fault(box):
    root = project(box, "vue", {"src/shim.d.ts": 'declare module "*.vue" {\n  export default 1;\n}\n'})
    report = edit(box, root, "src/a.ts", 'export type { Props } from "./Card.vue";\n')
    assert not places(report) and report.files[0].blind == "environment"


@pytest.mark.all_servers
def test_typescript_7_says_that_it_cannot_read_components(box):
    root = project(box, "vue", server="tsc")
    assert "TypeScript 6 or older" in edit(box, root, "src/total.ts", LONGER).text()


@pytest.mark.all_servers
def test_a_checker_is_not_loaded_from_a_project_that_is_not_trusted(box):
    box.configure(project_servers=False)
    root = project(box, "vue", {"node_modules/vue-tsc/package.json": {}})
    assert "project_servers = false" in edit(box, root, "src/total.ts", LONGER).text()


@pytest.mark.all_servers
@each_framework
def test_a_checker_that_cannot_be_loaded_is_never_clean(box, name):
    using = f'export {{ default }} from "./Card.{name}";\n'
    root = project(
        box, name, {f"node_modules/{FRAMEWORKS[name].checker}/package.json": {}, "src/main.ts": using}
    )
    report = edit(box, root, "src/total.ts", LONGER)
    assert not report.clean and not places(report) and "cannot be used" in report.text()
    assert box.chat().check(root / "src/main.ts").clean


@pytest.mark.all_servers
def test_a_component_in_another_package_casts_no_doubt_unless_it_may_use_the_edit(box):
    files = {
        "package.json": {"workspaces": ["packages/*"]},
        "packages/site/package.json": {"name": "site"},
        "packages/site/Home.vue": "",
        "packages/lib/package.json": {"name": "lib"},
        "packages/lib/total.ts": TOTAL,
    }
    root = project_for(box, "typescript-language-server", files)
    assert edit(box, root, "packages/lib/total.ts", LONGER).clean
    write(root / "packages/site/package.json", json.dumps({"name": "site", "dependencies": {"lib": "*"}}))
    assert "vue-tsc" in edit(box, root, "packages/lib/total.ts", TOTAL).text()


@pytest.mark.all_servers
def test_a_rename_that_leaves_out_a_component_that_cannot_be_read_is_never_clean(box):
    root, chat = project(box, "vue", {"src/main.ts": ""}), box.chat()
    refused = box.cli("rename", "src/total.ts", "--symbol", "total", "sum", "--apply", cwd=root)
    assert "nothing was written" in refused.stderr and (root / "src/total.ts").read_text() == TOTAL
    change = chat.rename(root / "src/total.ts", symbol="total", new_name="sum", apply=True)
    assert "function sum" in (root / "src/total.ts").read_text()
    assert not change.report.clean and change.text().count("Card.vue") == 1
