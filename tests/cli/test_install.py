"""lspfleet install, with the real pip on a folder of wheels, and with the registries under --all-servers."""

import os
import re
import signal
import subprocess
import zipfile
from functools import partial

import pytest

from support import conformance
from support.sandbox import LSPFLEET, REPOSITORY, SERVERS, is_alive, until, write


def pin(box, **packages):
    box.configure(servers={"mock": {"command": ["mock-ls"], "pin": packages}})


def offer_wheel(box, monkeypatch, version):
    """Its program is the mock server."""
    (wheels := box.folder / "wheels").mkdir(exist_ok=True)
    command, about = box.mock_command(), f"mock_ls-{version}.dist-info"
    files = {
        "mock_ls.py": f"import os\ndef main(): os.execv({command[0]!r}, {command!r})\n",
        f"{about}/METADATA": f"Metadata-Version: 2.1\nName: mock-ls\nVersion: {version}\n",
        f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{about}/entry_points.txt": "[console_scripts]\nmock-ls = mock_ls:main\n",
        f"{about}/RECORD": "",
    }
    with zipfile.ZipFile(wheels / f"mock_ls-{version}-py3-none-any.whl", "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheels))


def stand_in_for_npm(box, monkeypatch, script):
    write(box.folder / "tools/npm", f"#!/bin/sh\n{script}\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{box.folder}/tools{os.pathsep}{os.environ['PATH']}")
    pin(box, npm=["mock-ls@1.0.0"])


def installed(box):
    return sorted(set(os.listdir(box.home / "servers")) - {".lock"})


def program_for(box, root):
    return re.search(r"^mock .* (\S+)$", box.cli("servers", root).stdout, re.MULTILINE)[1]


@pytest.mark.all_servers
def test_a_server_is_offered_installed_used_and_removed(box, monkeypatch):
    offer_wheel(box, monkeypatch, "1.0")
    pin(box, pypi=["mock-ls==1.0"])
    chat, file = box.chat(), box.file("a", "ERROR one\n")
    assert "`lspfleet install mock`" in chat.check(file).text()
    assert "`lspfleet install mock`" in box.cli("doctor", file.parent).stdout
    assert not (box.home / "servers").exists()

    done = box.cli("install", "mock")
    assert done.returncode == 0 and "Successfully installed mock-ls-1.0" in done.stdout
    assert [each.message for each in chat.check(file).diagnostics] == ["one"]
    assert "already" in box.cli("install", "mock").stdout

    own = write(file.parent / "node_modules/.bin/mock-ls", "")
    own.chmod(0o755)
    assert program_for(box, file.parent) == str(own)
    assert box.cli("install", "mock", "--remove").returncode == 0 and installed(box) == []


def test_a_new_pin_replaces_the_old_copy_only_if_it_succeeds(box, monkeypatch):
    working = "mkdir -p node_modules/.bin; cp /bin/true node_modules/.bin/mock-ls"
    stand_in_for_npm(box, monkeypatch, f'{working}; case "$*" in *@2.*) echo no such version; exit 1; esac')
    assert box.cli("install", "mock").returncode == 0
    first = installed(box)
    pin(box, npm=["mock-ls@2.0.0"])
    done = box.cli("install", "mock")
    assert done.returncode == 3 and "no such version" in done.stdout and installed(box) == first
    pin(box, npm=["mock-ls@3.0.0"])
    assert box.cli("install", "mock").returncode == 0
    assert len(installed(box)) == 2 and installed(box) != first


def test_a_package_without_the_program_leaves_nothing(box, monkeypatch):
    stand_in_for_npm(box, monkeypatch, "touch half")
    assert "has no program mock-ls" in box.cli("install", "mock").stderr and installed(box) == []


@pytest.mark.everyday
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_an_install_that_is_ended_leaves_no_file_and_no_process(box, monkeypatch, number):
    stand_in_for_npm(box, monkeypatch, 'echo $$; while :; do touch half "$TMPDIR/half"; sleep 0.01; done')
    # A shell starts a background job with SIGINT ignored, and the tests may be one.
    as_in_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    running = box.spawn(
        LSPFLEET, "install", "mock", stdout=subprocess.PIPE, text=True, preexec_fn=as_in_a_terminal
    )
    npm = int([running.stdout.readline() for _ in range(2)][1])
    running.send_signal(number)
    running.wait()
    until(lambda: installed(box) == [] and not is_alive(npm) and not box.processes())


def test_a_server_without_a_pin_says_what_to_do(box):
    for name, said in (("gopls", "`go install "), ("ty", "comes with lspfleet"), ("nonesuch", "no server")):
        done = box.cli("install", name)
        assert done.returncode and said in done.stderr
    pin(box, npm=["mock-ls@latest"])
    assert "servers.mock.pin.npm" in box.cli("install", "mock").stderr


def test_setup_offers_a_server_for_a_language_that_has_none(box, monkeypatch):
    monkeypatch.setenv("HOME", str(box.folder))
    pin(box, npm=["mock-ls@1.0.0"])
    said = box.cli("setup", "codex", "--dry-run", cwd=box.file("a").parent).stdout
    assert "needs mock-ls@1.0.0. " in said and "Nothing was installed" in said


def test_each_pin_is_a_version_that_the_tests_install():
    parts = "".join(each.read_text() for each in (REPOSITORY / "tools/parts").iterdir())
    pins = [entry.get("pin", {}) for entry in conformance.CATALOG["servers"].values()]
    packages = [package for each in pins for listed in each.values() for package in listed]
    assert packages and not [each for each in packages if each not in parts and each[:-2] + "\n" not in parts]


@pytest.mark.all_servers
@pytest.mark.parametrize("server", ["rumdl", "typescript-language-server"])
def test_a_real_server_works_once_it_is_installed(box, monkeypatch, server):
    folders = [each for each in os.environ["PATH"].split(os.pathsep) if not each.startswith(str(SERVERS))]
    monkeypatch.setenv("PATH", os.pathsep.join(folders))
    done = box.cli("install", server)
    assert done.returncode == 0, done
    assert str(box.home / "servers" / server) in box.cli("servers").stdout
    assert box.cli("conform", server).returncode == 0
