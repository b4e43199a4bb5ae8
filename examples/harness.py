"""A small agent harness: a daemon that runs a conversation's turns itself, or delegates them to runners.

The daemon keeps no routing table. The fleet's ledger knows each conversation's owner, also after a crash.
"""

import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import lspfleet


def run_turn(chat: lspfleet.Conversation, path: str, text: str) -> str:
    """Stands in for a model's turn: it makes one edit, and answers with what that broke."""
    with chat.turn(), chat.edit(path) as edit:
        Path(path).write_text(text)
    return edit.report.text() or "Nothing broke."


def serve_as_runner(name: str) -> None:
    with lspfleet.connect(name) as fleet:
        for conversation, path, text in map(json.loads, sys.stdin):
            try:
                reply = {"result": run_turn(fleet.conversation(conversation, take_over=True), path, text)}
            except lspfleet.FleetError as error:
                reply = {"refused": str(error)}
            print(json.dumps(reply), flush=True)


class Refused(Exception):
    """Nothing was run or delivered. The message has the cause."""


class Daemon:
    def __init__(self, runners: int) -> None:
        # The results that have reached each conversation.
        self.delivered: dict[str, list[str]] = {}
        self._fleet = lspfleet.connect("daemon")
        self._runners = {
            name: subprocess.Popen(
                [sys.executable, __file__, name], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
            for name in (f"runner-{number + 1}" for number in range(runners))
        }
        self._delegations = 0

    def owner(self, conversation: str) -> str | None:
        owner = self._fleet.owner(conversation)
        return owner.name if owner else None

    def delegate(self, conversation: str, path: str, text: str) -> str:
        """Run a turn in the runner that has the conversation and its warm server, or else in the next one."""
        self._refuse_if_failed(conversation)
        runners = list(self._runners.values())
        runner = self._runners.get(self.owner(conversation) or "", runners[self._delegations % len(runners)])
        self._delegations += 1
        assert runner.stdin and runner.stdout
        print(json.dumps([conversation, path, text]), file=runner.stdin, flush=True)
        reply = json.loads(runner.stdout.readline())
        if "refused" in reply:
            raise Refused(reply["refused"])
        return str(reply["result"])

    def continue_here(self, conversation: str, path: str, text: str) -> str:
        return run_turn(self._reclaim(conversation), path, text)

    def deliver(self, conversation: str, result: str) -> None:
        """A result wakes the conversation up, so only its owner may hand one over."""
        self._reclaim(conversation)
        self.delivered.setdefault(conversation, []).append(result)

    def _reclaim(self, conversation: str) -> lspfleet.Conversation:
        """Returns once the last owner's server is gone, so there is never a second owner or server."""
        try:
            chat = self._fleet.conversation(conversation, take_over=True)
        except (lspfleet.ConversationBusy, lspfleet.CleanupFailed) as error:
            raise Refused(str(error)) from error
        self._refuse_if_failed(conversation)  # an owner's own claim always succeeds
        return chat

    def _refuse_if_failed(self, conversation: str) -> None:
        owner = self._fleet.owner(conversation)
        if owner and owner.state == "failed":
            raise Refused(f"the cleanup of {conversation} in {owner.name} failed: {owner.cause}")

    def close(self) -> None:
        for runner in self._runners.values():
            runner.communicate()
        self._fleet.close()


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, contextlib.closing(Daemon(runners=2)) as daemon:
        pricing = shutil.copytree(Path(__file__).with_name("shop"), f"{scratch}/shop") + "/pricing.py"
        good = Path(pricing).read_text()
        for step, text in (
            (daemon.delegate, good + "# a comment\n"),
            (daemon.delegate, good.replace("total", "subtotal")),
            (daemon.continue_here, good),
        ):
            result = step("chat-1", pricing, text)
            print(f"{daemon.owner('chat-1')}: {result}")


if __name__ == "__main__":
    if sys.argv[1:]:
        serve_as_runner(sys.argv[1])
    else:
        main()
