"""lspfleet as users install it, away from this checkout."""

import os
import shutil
import subprocess
import sys

import pytest

from support.projects import SAMPLES, real_project
from support.sandbox import REPOSITORY, SERVERS, write


def run(*command, **options):
    return subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


def copy_of_the_checkout(target):
    for name in run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=REPOSITORY).split("\0")[:-1]:
        if os.path.lexists(REPOSITORY / name):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(REPOSITORY / name, target / name, follow_symlinks=False)
    return target


def wheel(source):
    run(sys.executable, "-m", "build", "--wheel", source)
    return next(source.glob("dist/*.whl"))


def sdist(source):
    run(sys.executable, "-m", "build", "--sdist", source)
    return next(source.glob("dist/*.tar.gz"))


def git_url(source):
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "."]):
        run("git", "-c", "user.name=t", "-c", "user.email=t@example.invalid", *command, cwd=source)
    return f"git+{source.as_uri()}"


def zip_file(source):
    """As a forge offers it. pip unpacks its symbolic links as text files."""
    git_url(source)
    run("git", "archive", "--prefix=lspfleet-main/", "--output=main.zip", "HEAD", cwd=source)
    return source / "main.zip"


@pytest.mark.all_servers
@pytest.mark.parametrize("package", [zip_file, wheel, sdist, git_url])
def test_an_install_finds_real_errors(box, package):
    source, venv = copy_of_the_checkout(box.folder / "source"), box.folder / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", venv)
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        venv / "bin/python",
        "install",
        "--no-compile",
        package(source),
    )
    shutil.rmtree(source)
    assert not {"coordinator", "workers"} & {each.name for each in venv.glob("lib/*/site-packages/*")}

    path = [f"{SERVERS}/node/node_modules/.bin", os.path.dirname(shutil.which("node"))]
    options = {"env": os.environ | {"PATH": os.pathsep.join(path)}, "capture_output": True, "text": True}
    for server in ("ty", "pyright", "typescript-language-server"):
        sample, root = SAMPLES[server], real_project(box, server, server)
        for text, code, said in ((sample.fault, 1, ":1:"), (sample.good, 0, "1 file checked: clean")):
            done = subprocess.run(
                [venv / "bin/lspfleet", "check", write(root / sample.library, text)], **options
            )
            assert done.returncode == code and said in done.stdout, done
        assert box.events("spawned")[-1]["server"] == server
    without_extra = subprocess.run([venv / "bin/lspfleet", "mcp"], **options)
    assert without_extra.returncode == 3 and "[mcp]" in without_extra.stderr
