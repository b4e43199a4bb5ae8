"""A change is written whole or not at all, and its files stay the same files."""

import itertools
import json
import os
import resource
import shutil
import signal
import subprocess
import sys

import pytest

import lspfleet
from support.agent import Agent
from support.projects import use_server
from support.sandbox import LSPFLEET, REPOSITORY, write

BEFORE = {
    "pyproject.toml": "",
    "a.py": "from shop.prices import total\n",
    "b.py": "from shop.prices import total\n",
    "c.py": "from shop.prices import total\n",
    "shop/prices.py": "total = 1\n",
}
AFTER = {name: text.replace("shop.prices", "store.sums") for name, text in BEFORE.items()}
AFTER["store/sums.py"] = AFTER.pop("shop/prices.py")
CALLS_BEFORE_THE_FIRST_WRITE = 8
MOVE = "move", "shop/prices.py", "store/sums.py", "--apply"


def tree(root):
    """Its files, and its empty folders."""
    paths = (each for each in root.rglob("*") if each.name != "mock.root")
    return {
        str(each.relative_to(root)): each.read_text() if each.is_file() else None
        for each in paths
        if each.is_file() or not any(each.iterdir())
    }


def reset(root):
    shutil.rmtree(root / "store", ignore_errors=True)
    for name, text in BEFORE.items():
        write(root / name, text) if name != "pyproject.toml" else None


@pytest.fixture
def root(box):
    use_server(box, "ty", root := box.project("project", BEFORE))
    assert box.cli("check", ".", cwd=root).returncode == 0
    return root


def hit(root, number, call, *command, **options):
    """Whether the writer lived to make that many calls."""
    writer = REPOSITORY / "tests/support/dying_writer.py"
    done = subprocess.run(
        [sys.executable, writer, str(int(number)), str(call), *command],
        cwd=root,
        capture_output=True,
        **options,
    )
    assert done.returncode in (0, -number), done.stderr
    return done.returncode != 0


def killed_once(root, condition):
    for call in itertools.count(CALLS_BEFORE_THE_FIRST_WRITE):
        reset(root)
        assert hit(root, signal.SIGKILL, call, *MOVE)
        if condition(tree(root)):
            return
        with lspfleet.connect() as fleet:
            fleet.groups(root)


def test_after_a_kill_at_any_step_the_next_call_leaves_all_or_nothing_and_says_so(box, root):
    chat, halves = box.chat(), 0
    for call in itertools.count(1):
        if not hit(root, signal.SIGKILL, call, *MOVE):
            break
        is_half = tree(root) not in (BEFORE, AFTER)
        report = chat.check(root / "a.py")
        assert tree(root) in (BEFORE, AFTER) and report.clean
        if is_half:
            halves += 1
            assert ("undone" if tree(root) == BEFORE else "finished") in report.text()
        assert chat.check(root / "a.py").text() == ""
        reset(root)
    assert tree(root) == AFTER and halves >= 10


@pytest.mark.everyday("command")
@pytest.mark.parametrize("command", [MOVE, ("aio", *MOVE[1:3])], ids=["command", "asyncio"])
def test_a_sigterm_at_any_step_leaves_all_or_nothing_at_once(root, command):
    outcomes = []
    for call in range(1, 100, 3):
        if not hit(root, signal.SIGTERM, call, *command):
            break
        outcomes.append(tree(root))
        reset(root)
    assert len(outcomes) > 3 and all(each in (BEFORE, AFTER) for each in outcomes)


def only_a_and_b_are_written(found):
    return (found["b.py"], found["c.py"]) == (AFTER["b.py"], BEFORE["c.py"])


@pytest.mark.everyday("on the new text")
@pytest.mark.parametrize(
    ("written", "rest"),
    [
        ({"a.py": AFTER["a.py"] + "mine = 1\n"}, AFTER),
        ({"c.py": BEFORE["c.py"] + "mine = 1\n"}, BEFORE),
        ({"a.py": BEFORE["a.py"], "b.py": AFTER["b.py"] + "mine = 1\n"}, BEFORE),
        ({"b.py": AFTER["b.py"] + "mine = 1\n"}, AFTER),
    ],
    ids=["on the new text", "on the old text", "on both", "on the file that was being written"],
)
def test_recovery_keeps_what_somebody_wrote_and_goes_the_way_that_it_needs(box, root, written, rest):
    killed_once(root, only_a_and_b_are_written)
    for name, text in written.items():
        write(root / name, text)
    said = box.cli("check", "b.py", cwd=root).stderr
    assert tree(root) == rest | written
    assert "cut short" in said and ("b.py" in said) == ("b.py" in written)


def test_a_file_that_was_torn_is_fixed_and_a_hook_tells_the_agent(box, root):
    killed_once(root, lambda found: found["a.py"] == AFTER["a.py"])
    write(root / "a.py", AFTER["a.py"][:8] + BEFORE["a.py"][8:])
    assert Agent("claude-code", box.project("elsewhere", {})).event("UserPromptSubmit") == ""
    assert "It is now undone" in Agent("claude-code", root).event("UserPromptSubmit")
    assert tree(root) == BEFORE


@pytest.mark.all_servers
def test_a_call_that_fails_because_of_a_recovery_says_so(box, root):
    killed_once(root, lambda found: "store/sums.py" in found)
    with pytest.raises(lspfleet.Unavailable, match=r"(?s)It is now undone.*does not exist"):
        box.chat().hover(root / "store/sums.py", 1, 1)


def test_a_disk_that_has_no_room_for_the_journal_changes_nothing(box, root):
    """A limit on the size of files fails the same writes, and needs no privilege."""
    done = box.cli(*MOVE, cwd=root, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99)))
    assert done.returncode == 3 and "Nothing was changed" in done.stderr
    assert tree(root) == BEFORE and not list(box.home.glob("*/*.part"))


def test_a_disk_that_fills_up_half_way_changes_nothing(box):
    disk, names = box.project("disk", {}), [f"m{n}.py" for n in range(4)]
    script = f"""mount -t tmpfs -o size=64k none {disk} || exit 77; cd {disk}
        touch pyproject.toml; echo 'total = 1' > lib.py
        for name in {" ".join(names)}; do echo 'from lib import total' > $name; done
        head -c 4070 /dev/zero | tr '\\0' '#' >> m2.py; before=$(cksum *); cat /dev/zero > .full
        {LSPFLEET} rename lib.py:1 a_much_longer_name --apply; {LSPFLEET} stop
        rm .full; test "$before" = "$(cksum $(ls -A))"
    """
    use_server(box, "ty", disk)
    done = subprocess.run(["unshare", "-rm", "sh", "-c", script], capture_output=True, text=True)
    if done.returncode == 77 or done.stderr.startswith("unshare:"):
        pytest.skip("this user may not mount a small disk")
    assert done.returncode == 0 and "No space left on device. Nothing was changed" in done.stderr


def identity(path):
    found = path.stat()
    attributes = {name: os.getxattr(path, name) for name in os.listxattr(path)}
    return found.st_ino, found.st_mode, found.st_uid, found.st_gid, found.st_nlink, attributes


def mark(path, twin):
    os.link(path, twin)
    if os.getuid() == 0:
        os.chown(path, 1234, 1234)
    path.chmod(0o2751)
    subprocess.run([sys.executable, "-c", "import os, sys; os.setxattr(sys.argv[1], 'user.x', b'1')", path])
    return identity(path)


def test_files_that_are_edited_or_moved_stay_the_same_files(box, root):
    marked = [mark(root / name, box.folder / str(n)) for n, name in enumerate(("a.py", "shop/prices.py"))]
    assert box.cli(*MOVE, cwd=root).returncode == 0
    assert tree(root) == AFTER and marked == [identity(root / "a.py"), identity(root / "store/sums.py")]


@pytest.mark.all_servers
def test_setup_is_all_or_nothing_and_keeps_its_files(box):
    user = box.project("user", {".claude.json": "{}\n"})
    env = {name: os.environ[name] for name in ("PATH", "LSPFLEET_HOME")} | {"HOME": str(user)}
    marked, before, halves = mark(user / ".claude.json", box.folder / "twin"), tree(user), 0
    for call in itertools.count(1):
        if not hit(user, signal.SIGKILL, call, "setup", "claude-code", env=env):
            break
        halves += len(tree(user)) > 1 and tree(user)[".claude.json"] == "{}\n"
        box.connect().groups(box.folder / "anywhere")
        if tree(user) != before:
            break
    assert halves and identity(user / ".claude.json") == marked
    assert (
        all("lspfleet" in json.dumps(json.loads(text)) for text in tree(user).values())
        and len(tree(user)) == 2
    )
