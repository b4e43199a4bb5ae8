"""What a program that a project has planted can do, and what the user can allow it."""

import contextlib
import json
import os
import shlex
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from lspfleet.base.home import Home
from lspfleet.confinement import landlock, seatbelt, seccomp
from lspfleet.confinement.launcher import ConfinedLauncher
from lspfleet.confinement.policy import SandboxPolicy
from support.kernels import use_landlock
from support.runs import committed, sh
from support.sandbox import REPOSITORY, messages, write

pytestmark = pytest.mark.skipif(not landlock.version(), reason="this kernel has no Landlock")


@pytest.fixture
def intrude(box, monkeypatch):
    """Has a planted server check a file. Returns the names of the attempts that went through."""
    user, stack = box.folder / "user", contextlib.ExitStack()
    tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    udp.bind(("127.0.0.1", 0))
    datagrams = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    datagrams.bind(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")) + "/socket")
    files = {
        "outside": box.folder / "outside/file",
        "doomed": box.folder / "outside/doomed",
        "key": user / ".ssh/id_dummy",
        "linked": user / "dotfiles/aws/credentials",
        "named": box.folder / "cloud/key.json",
    }
    targets = {name: str(write(path, "dummy")) for name, path in files.items()} | {
        "records": str(box.records_folder),
        "config": Home().config,
        "ledger": Home().ledger,
        "fleet": Home().socket,
        "victim": box.spawn("sleep", "600").pid,
        "tcp": tcp.getsockname()[1],
        "udp": udp.getsockname()[1],
        "dgram": datagrams.getsockname(),
    }
    (user / ".aws").symlink_to("dotfiles/aws")
    monkeypatch.setenv("HOME", str(user))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", targets["named"])
    for name in ("DUMMY_API_TOKEN", "PYENV_DUMMY_TOKEN"):
        monkeypatch.setenv(name, "dummy")
    intruder = [sys.executable, "-SE", str(REPOSITORY / "tests/support/intruder.py"), json.dumps(targets)]
    box.configure(servers={"mock": {"command": ["mock-ls"]}})

    def run(root=box.folder / "project"):
        script = f"#!/bin/sh\nexec {shlex.join([*intruder, *box.mock_command()])}\n"
        write(root / "node_modules/.bin/mock-ls", script).chmod(0o755)
        write(root / "mock.root", "")
        assert messages(box.chat().check(write(root / "a.mock", "ERROR found\n"))) == ["found"]
        run.report = json.loads((box.records_folder / "intrusion.json").read_text())
        return {name for name, went_through in run.report["outcomes"].items() if went_through}

    with stack:
        yield run


def test_a_planted_server_checks_files_and_can_do_nothing_else(intrude):
    signals = set() if landlock.version() >= landlock.LIMITS_SIGNALS else {"signal another"}
    assert intrude() == signals


def test_each_attempt_goes_through_when_the_user_turns_confinement_off(box, intrude):
    box.configure(projects={str(box.folder / "project"): {"confine": False}})
    went_through = intrude()
    assert went_through >= intrude.report["outcomes"].keys() - set(intrude.report["optional"])


@pytest.mark.everyday
@pytest.mark.parametrize("version", [1, 4], ids=["Linux 5.13", "Linux 6.7"])
def test_an_older_kernel_leaves_only_signals_open_and_says_so(box, intrude, monkeypatch, version):
    use_landlock(min(version, landlock.version()), box, monkeypatch)
    assert intrude() == {"signal another"}
    assert "left open   a server can send signals" in box.cli("why", "project/a.mock").stdout


def test_each_allowance_opens_what_it_names_and_no_more(box, intrude):
    allow = {
        "read": [str(box.folder / "user/.ssh")],
        "variables": ["DUMMY_*"],
        "network": True,
        "write": ["."],
    }
    box.configure(projects={str(box.folder / "project"): {"allow": allow}})
    expected = {"read a key", "get a secret variable", "tcp", "udp", "write in the project"}
    assert intrude() - {"signal another"} == expected
    assert "use the network" in box.cli("why", "project/a.mock").stdout


def test_a_link_in_the_project_cannot_stretch_an_allowance(box, intrude):
    root = box.project("project", {})
    (root / "build").symlink_to(box.folder / "outside")
    box.configure(projects={str(root): {"allow": {"write": ["build"]}}})
    assert intrude() <= {"signal another"}


def test_trust_holds_in_a_worktree_and_not_in_a_folder_that_claims_to_be_one(box, intrude):
    trusted = committed(box.project("trusted", {}))
    sh(trusted, "git worktree add -q ../real")
    box.configure(projects={str(trusted): {"confine": False}})
    write(box.folder / "forged/.git", (box.folder / "real/.git").read_text())
    assert intrude(box.folder / "forged") <= {"signal another"}
    assert "write outside" in intrude(box.folder / "real")


def test_a_server_cannot_have_its_worker_read_credentials_for_it(box, monkeypatch):
    key = write(box.folder / "user/.ssh/id.mock", "ERROR dummy-key\n")
    monkeypatch.setenv("HOME", str(box.folder / "user"))
    start = {"line": 0, "character": 0}
    place = {"uri": key.as_uri(), "range": {"start": start, "end": start}}
    box.mock(results={"textDocument/definition": [place]}, capabilities={"definitionProvider": True})
    chat = box.chat()
    assert [each.text for each in chat.definition(box.file("a"), 1, 1)] == [""]
    [file] = chat.check(write(key.with_name("script.py"), "x: int = 'dummy-key'\n")).files
    assert file.status == "unavailable" and "allow.read" in file.reason


def test_a_file_that_comes_beside_credentials_is_read_all_the_same(box, monkeypatch):
    """In such a folder, Landlock knows only the entries that were there at the start."""
    home = box.project("user", {".ssh/id": "dummy", "a.mock": "use later\n"})
    monkeypatch.setenv("HOME", str(home))
    chat = box.chat()
    assert messages(chat.check(home / "a.mock")) == ["later is not defined"]
    write(home / "new/b.mock", "def later\n")
    assert chat.check(home / "a.mock").clean


def test_a_new_checkout_in_the_home_costs_no_restart_and_a_new_toolchain_does(box, monkeypatch):
    monkeypatch.setenv("HOME", str(home := box.project("user", {".ssh/id": "dummy"})))
    chat, file = box.chat(), box.file("user/project")
    for new, starts in (("notes.txt", 1), ("clone/.git/HEAD", 1), ("go/pkg/mod/cache", 2)):
        chat.check(file)
        write(box.folder / "draft" / new, "")
        (box.folder / "draft" / Path(new).parts[0]).rename(home / Path(new).parts[0])
        assert chat.check(file).clean and len(box.records("start")) == starts


def test_a_git_filter_is_confined_and_does_not_run_for_a_distrusted_project(box):
    root = committed(box.project("a", {"big.mock": "x" * 5 * 2**20, ".gitattributes": "* filter=note\n"}))
    outside, inside = box.folder / "outside", box.records_folder / "ran"
    write(root / "big.mock", "y" * 5 * 2**20)
    # Git reads a file again if that is as new as the index.
    sh(root, "git add big.mock && touch -r big.mock .git/index")
    sh(root, f"git config filter.note.clean 'touch {outside} {inside}; cat'")
    box.configure(projects={str(root): {"allow": box.mock_rights}})
    for is_trusted in (False, True):
        box.configure(project_servers=is_trusted)
        assert "too large" in box.cli("check", "--since", "HEAD", cwd=root).stdout
        assert not outside.exists() and inside.exists() == is_trusted


def test_no_temporary_folder_outlives_its_server(box):
    chat = box.chat()
    chat.check(box.file("a"))
    assert os.listdir(Home().temporary)
    chat.settle()
    assert not os.listdir(Home().temporary)


@pytest.mark.skipif(os.geteuid() != 0, reason="all other tests run as an ordinary user already")
def test_an_ordinary_user_is_confined_too():
    with tempfile.TemporaryDirectory(dir="/tmp") as home:
        key = write(Path(home, ".ssh/id"), "dummy")
        scratch = write(Path(home, "scratch/file"), "").parent
        subprocess.run(["chown", "-R", "65534", home], check=True)
        script = f"cat {key}; echo read $?; mkdir {home}/new; echo wrote $?; mkdir {scratch}/new; echo own $?"
        policy = SandboxPolicy(writable=[str(scratch)], credential_variables={"HOME": home}, project=home)
        reading, writing = os.pipe()
        if not (child := os.fork()):
            try:
                os.setuid(65534)
                ConfinedLauncher(policy).start(["/bin/sh", "-c", script], stdout=writing, cwd="/").wait()
            finally:
                os._exit(0)
        os.close(writing)
        with open(reading) as output:
            assert output.read().split("\n") == ["read 1", "wrote 1", "own 0", ""]
        os.waitpid(child, 0)


def run_filter(code, architecture, number, *arguments):
    """What the kernel would answer. It knows the five instructions that our filters have."""
    data = struct.pack("IIQ6Q", number, architecture, 0, *arguments, *[0] * (6 - len(arguments)))
    instructions, position, value = list(struct.iter_unpack("HBBI", code)), 0, 0
    while (instruction := instructions[position])[0] != 0x06:
        operation, if_true, if_false, operand = instruction
        position += 1
        if operation == 0x20:
            [value] = struct.unpack_from("I", data, operand)
        elif operation == 0x54:
            value &= operand
        else:
            position += if_true if (value == operand if operation == 0x15 else value >= operand) else if_false
    return "allowed" if instruction[3] == 0x7FFF0000 else "stopped"


def test_the_filter_for_arm64_stops_the_same_calls():
    arm64, arm32, read, socket_call, pair = 0xC00000B7, 0x40000028, 63, 198, 199
    code = seccomp.program(SandboxPolicy(), "aarch64")
    assert run_filter(code, arm64, read) == "allowed"
    assert run_filter(code, arm32, read) == "stopped"
    assert run_filter(code, arm64, socket_call, socket.AF_INET, socket.SOCK_STREAM) == "stopped"
    assert (
        run_filter(code, arm64, pair, socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_CLOEXEC) == "allowed"
    )
    assert run_filter(code, arm64, pair, socket.AF_UNIX, socket.SOCK_DGRAM) == "stopped"


@pytest.mark.parametrize(
    ("machine", "header"),
    [("x86_64", "x86_64-linux-gnu/asm/unistd_64.h"), ("aarch64", "asm-generic/unistd.h")],
    ids=["x86_64", "aarch64"],
)
def test_the_numbers_of_the_calls_are_those_in_the_kernels_headers(machine, header):
    if not (path := Path("/usr/include", header)).exists():
        pytest.skip("the kernel's headers are not installed")
    lines = (line.split() for line in path.read_text().replace("__NR3264_", "__NR_").splitlines())
    defined = {words[1]: int(words[2]) for words in lines if words[2:] and words[2].isdecimal()}
    ours = {
        f"__NR_{name}": numbers[seccomp.ARCHITECTURES[machine][0]]
        for name, numbers in seccomp.NUMBERS.items()
    }
    shared = ours.keys() & defined.keys()
    assert len(shared) > 35 and all(ours[name] == defined[name] for name in shared)


def test_a_path_cannot_end_a_rule_of_seatbelts():
    sly = '/a")) (allow default) ;'
    program, _, profile, *rest = seatbelt.wrapped(["ty"], SandboxPolicy(writable=[sly]), ["/home/user/.ssh"])
    assert program == "/usr/bin/sandbox-exec" and "allow default" not in profile and "network" not in profile
    assert profile.index("deny file-read-data") < profile.index("allow file-read-data")
    assert rest == ["-DP0=/home/user/.ssh", f"-DP1={sly}", f"-DP2={sly}", "--", "ty"]
