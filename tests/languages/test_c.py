"""C and C++ projects as they are built: compile databases, worktrees, headers and conditional code."""

import json

import pytest

from support.builds import assert_blind, assert_clean, contents, edit, errors, repository, worktree
from support.sandbox import write
from support.tables import in_one_fleet_with

AREA = "int area(int width);\n"
WIDER = "int area(int width, int height);\n"
MAIN = '#include "area.h"\n#include "version.h"\nint main(void) { return area(SIDE + VERSION); }\n'
PROJECT = {
    ".gitignore": "build\nout\n",
    "CMakeLists.txt": "add_subdirectory(src)\nconfigure_file(version.h.in version.h)\n",
    "src/CMakeLists.txt": "add_executable(main main.c)\nadd_compile_definitions(SIDE=2)\n",
    "version.h.in": "#define VERSION 1\n",
    "include/area.h": AREA,
    "src/main.c": MAIN,
}


def configure(root, folder="build", flags="-DSIDE=2", files=("src/main.c",)):
    """Leaves what a run of CMake does."""
    build = root / folder
    write(build / "CMakeCache.txt", "")
    write(build / "version.h", "#define VERSION 1\n")
    commands = [
        {
            "directory": str(build),
            "file": str(root / file),
            "command": f"cc {flags} -I{root}/include -I. -c {root / file}",
        }
        for file in files
    ]
    write(build / "compile_commands.json", json.dumps(commands))
    return root


def built(box, files):
    units = [name for name in files if name.endswith((".c", ".cpp"))]
    return configure(repository(box, {".gitignore": "build\n", **files}), files=units)


PRESETS = {
    "configurePresets": [
        {"name": "base", "hidden": True, "binaryDir": "${sourceDir}/made/${presetName}"},
        {"name": "debug", "inherits": "base"},
    ]
}
PLACES = {
    "build": ({}, "build"),
    "one of several": ({}, "out/build/debug"),
    "a preset's": ({"CMakePresets.json": json.dumps(PRESETS)}, "made/debug"),
    "a chosen one": ({".lspfleet.toml": 'build_folder = "made"\n'}, "made"),
    "that of .clangd": ({".clangd": "CompileFlags:\n  CompilationDatabase: made\n"}, "made"),
}


@pytest.mark.everyday("all")
@in_one_fleet_with("build", "that of .clangd")
@pytest.mark.parametrize(("files", "folder"), PLACES.values(), ids=PLACES)
def test_the_database_is_found_in_its_build_folder_and_nothing_is_written(box, files, folder):
    root, chat = configure(box.project("main", PROJECT | files), folder), box.chat()
    before = contents(root)
    report = chat.check(root / "src/main.c")
    assert_clean(report)
    assert report.files[0].root == str(root)
    assert len(chat.references(root / "src/main.c", symbol="area", line=3)) == 2
    assert contents(root) == before
    assert errors(edit(chat, root / "include/area.h", WIDER)) == ["main.c:3"]


@pytest.mark.all_servers
def test_a_database_that_comes_changes_or_breaks_is_followed(box):
    root, chat = repository(box, PROJECT), box.chat()
    main = root / "src/main.c"
    assert_blind(edit(chat, main, MAIN + "int more = VERSION + SIDE;\n"), "cmake -B build -DCMAKE_EXPORT")
    configure(root)
    assert_clean(chat.check(main))
    write(root / "build/version.h", "")
    assert errors(chat.check(main)) == ["main.c:3", "main.c:4"]
    configure(root)
    assert_clean(chat.check(main))
    configure(root, flags="")
    assert errors(chat.check(main)) == ["main.c:3", "main.c:4"]
    write(root / "build/compile_commands.json", "[{")
    assert "no commands" in chat.check(main).files[0].reason


@pytest.mark.all_servers
@pytest.mark.parametrize("place", ["../work", "out/work"])
def test_a_worktree_borrows_commands_and_generated_headers_but_no_sources(box, place):
    main = configure(repository(box, PROJECT | {".gitignore": "build\nout\nconfig.h\n"}))
    write(main / "include/config.h", "#define CONFIGURED 1\n")
    root, chat = worktree(main, place), box.chat()
    before = contents(main / "build")
    assert_clean(edit(chat, root / "src/main.c", MAIN + '#include "config.h"\nint more = CONFIGURED;\n'))
    assert errors(edit(chat, root / "include/area.h", WIDER)) == ["main.c:3"]
    assert "main.c:1" in errors(edit(chat, root / "include/area.h", None))
    assert contents(main / "build") == before


@pytest.mark.all_servers
def test_errors_of_a_stale_database_are_not_the_edits(box):
    root, chat = worktree(configure(repository(box, PROJECT))), box.chat()
    write(root / "src/CMakeLists.txt", "add_compile_definitions(SIDE=2 DEPTH=3)\n")
    assert_blind(edit(chat, root / "src/main.c", MAIN + "int deep = DEPTH;\n"), "build files differ", "cmake")
    assert errors(edit(chat, root / "src/main.c", MAIN + "int deep = DEBTH;\n")) == ["main.c:4"]


@pytest.mark.all_servers
def test_a_header_that_is_not_built_or_installed_is_named_and_a_misspelt_one_is_an_error(box):
    files = PROJECT | {"src/zip.c": "#include <nozip.h>\n"}
    root, chat = configure(repository(box, files), files=["src/main.c", "src/zip.c"]), box.chat()
    assert errors(edit(chat, root / "src/main.c", MAIN + '#include "aera.h"\n')) == ["main.c:4"]
    write(root / "src/main.c", MAIN)
    assert_blind(
        edit(chat, root / "src/zip.c", "#include <nozip.h>\nzip_file *file;\n"), "`nozip.h`", "Install"
    )
    (root / "build/version.h").unlink()
    assert_blind(edit(chat, root / "src/main.c", MAIN + "int more = VERSION;\n"), "made by the build")
    write(root / "build/version.h", "#define VERSION 1\n")
    assert_clean(chat.check(root / "src/main.c"))


def test_a_file_without_a_command_is_not_clean_and_adds_no_caveat_to_others(box):
    root, chat = configure(repository(box, PROJECT)), box.chat()
    assert_blind(edit(chat, root / "src/new.c", '#include "area.h"\n'), "no command for this file", "cmake")
    assert_clean(edit(chat, root / "include/area.h", AREA + "int other(void);\n"))


def test_a_plain_makefile_gives_the_flags(box):
    makefile = (
        "FOLDER = include\nCFLAGS += -I$(FOLDER) \\\n  -DSIDE=2\nmain: src/main.c\n\t$(CC) $(CFLAGS) $^\n"
    )
    files = {"Makefile": makefile, "include/area.h": AREA, "include/version.h": "#define VERSION 1\n"}
    root, chat = box.project("main", files | {"src/main.c": MAIN}), box.chat()
    assert_clean(chat.check(root))
    assert errors(edit(chat, root / "include/area.h", WIDER)) == ["main.c:3"]
    write(root / "include/area.h", AREA)
    write(root / "Makefile", makefile + "CFLAGS += $(shell cat flags)\n")
    assert_blind(chat.check(root / "src/main.c"), "bear -- make")


@pytest.mark.all_servers
def test_a_header_outside_the_root_is_followed_and_its_users_are_answered_for(box):
    files = {"app/Makefile": "CFLAGS = -I../lib\n", "lib/Makefile": "", "lib/area.h": AREA}
    root = repository(box, files | {"app/main.c": '#include "area.h"\nint main(void) { return area(1); }\n'})
    chat = box.chat()
    assert errors(edit(chat, root / "lib/area.h", WIDER)) == ["main.c:2"]
    write(root / "lib/area.h", AREA)
    assert_clean(chat.check(root / "app"))
    assert_clean(edit(chat, root / "lib/area.c", "int area(int width) { return width; }\n"))


SIZE = "typedef int size;\n"
NEEDY = {
    "after another": {"main.c": '#include "size.h"\n#include "needy.h"\n'},
    "after the includer's own code": {"main.c": f'{SIZE}#include "needy.h"\n'},
    "through a guarded header": {
        "all.h": '#ifndef ALL\n#define ALL\n#include "size.h"\nextern "C" {\n#include "needy.h"\n}\n#endif\n',
        "main.cpp": '#include "all.h"\n#include "needy.h"\n',
    },
    "inside a namespace": {"main.cpp": f'namespace inner {{\n{SIZE}#include "needy.h"\n}}\n'},
}


@pytest.mark.all_servers
@in_one_fleet_with("after another")
@pytest.mark.parametrize("files", NEEDY.values(), ids=NEEDY)
def test_a_header_is_checked_as_it_is_included(box, files):
    text = "#pragma once\nsize first(void);\n"
    root, chat = built(box, {"size.h": SIZE, "needy.h": text, **files}), box.chat()
    assert not errors(chat.check(root / "needy.h"))
    body = "static inline size second(void) { return %s; }\n"
    assert not errors(edit(chat, root / "needy.h", text + body % "first()"))
    assert "needy.h:3" in errors(edit(chat, root / "needy.h", text + body % "unknown"))


def test_a_header_follows_its_includer(box):
    files = {"needy.h": "size first(void);\n", "main.c": f'{SIZE}#include "needy.h"\n'}
    root, chat = built(box, files), box.chat()
    assert_clean(chat.check(root))
    write(root / "main.c", '#include "needy.h"\n')
    assert errors(chat.check(root / "needy.h")) == ["needy.h:1"]


BRANCHES = (
    '#include "area.h"\n#ifdef OTHER_SYSTEM\nint a(void) { return area(%s); }\n#else\nint b = %s;\n#endif\n'
)


def test_inactive_code_is_named_only_where_the_edit_reaches_it(box):
    root, chat = built(box, {"area.h": AREA, "main.c": BRANCHES % (1, 1)}), box.chat()
    assert_clean(chat.check(root))
    assert_clean(edit(chat, root / "main.c", BRANCHES % (1, 2)))
    assert_clean(edit(chat, root / "main.c", (BRANCHES % (1, 2)).replace("}", "} // one")))
    assert_clean(edit(chat, root / "area.h", AREA + "int other(void);\n"))
    assert_blind(
        edit(chat, root / "main.c", BRANCHES % ("unknown", 2)), "`#ifdef OTHER_SYSTEM`", "build_folder"
    )
    assert_blind(edit(chat, root / "area.h", WIDER), "main.c", "uses what changed")


@pytest.mark.all_servers
def test_an_open_file_is_not_checked_with_the_headers_that_it_had_before(box):
    text = '#include "area.h"\nint main(void) { return area(1); }\n'
    root, chat = built(box, {"area.h": AREA, "main.c": text}), box.chat()
    assert_clean(chat.check(root / "area.h", root / "main.c"))
    write(root / "area.h", WIDER)
    write(root / "main.c", text + "int more;\n")
    assert errors(chat.check(root / "main.c")) == ["main.c:2"]
    write(root / "area.h", AREA)
    assert_clean(chat.check(root / "main.c"))
    assert errors(edit(chat, root / "main.c", text.replace('#include "area.h"', ""))) == ["main.c:2"]


@pytest.mark.parametrize("defining", ["#define ITEM double\n", '#include "config.h"\n'])
@pytest.mark.everyday()
def test_a_header_is_judged_under_the_macros_of_each_includer(box, defining):
    header = "#ifndef ITEM\n#define ITEM int\n#endif\nstatic inline ITEM twice(ITEM a) { return %s; }\n"
    files = {
        "compile_flags.txt": "-xc\n",
        "h.h": header % "a + a",
        "config.h": "#define ITEM double\n",
        "a.c": '#include "h.h"\n',
        "b.c": f'{defining}#include "h.h"\n',
    }
    root = box.project("project", files)
    assert "h.h:4" in edit(box.chat(), root / "h.h", header % "a << 1").text()
    assert_clean(edit(box.chat(), root / "h.h", header % "2 * a"))
