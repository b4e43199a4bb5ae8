"""A worker's log, as `lspfleet logs` shows it."""

import re

from support.sandbox import until


def logged(box, pattern):
    """A worker answers first, and then writes its line."""
    return until(lambda: re.search(pattern, text := box.cli("logs", "mock").stdout, re.MULTILINE) and text)


def test_the_setting_chooses_how_much_a_running_worker_logs(box):
    chat, root = box.chat(), box.project("a", dict.fromkeys(("a.mock", "b.mock", "c\nd.mock"), "secret\n"))
    chat.check(root / "a.mock")
    assert "to the server" not in logged(box, r"#0 check \S+/a\.mock: done in [\d.]+ ms$")
    box.configure(log_level="warning")
    chat.check(root / "b.mock")
    box.configure(log_level="debug")
    (root / "a.mock").unlink()
    chat.check(root / "c\nd.mock")
    text = logged(box, r"#2 check \S+/c\\nd\.mock: done")
    assert re.search(r"#2 to the server: textDocument/diagnostic file:\S+: answered in [\d.]+ ms", text)
    assert re.search(r"tolerated at lspfleet\.workers\.sync\.barrier:\d+: Unavailable", text)
    assert "#1 check" not in text and "secret" not in text
    assert "the worker of #1" in box.cli("logs").stdout


def test_a_runner_says_what_it_tolerated_when_asked_to(box, monkeypatch):
    (box.home / "config.toml").unlink()
    assert "tolerated" not in box.cli("status").stderr
    monkeypatch.setenv("LSPFLEET_DEBUG", "1")
    assert re.search(r"tolerated at lspfleet\.config\.settings:\d+: FileNotFound", box.cli("status").stderr)
