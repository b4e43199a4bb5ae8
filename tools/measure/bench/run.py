"""What a section is given: how much to measure, and where its answers are counted."""

from collections import Counter
from pathlib import Path

import lspfleet
from measure.samples import timed
from measure.scratch import PLANTED
from measure.tables import table
from support.sandbox import messages

OURS = "lspfleet"


class Run:
    def __init__(self, *, quick: bool, seed: int, project: Path | None) -> None:
        self.seed = seed
        self.project = project
        self._quick = quick
        self._answers: Counter[str] = Counter()
        self._wrong: Counter[str] = Counter()

    def size(self, full: int, *, quick: int) -> int:
        return quick if self._quick else full

    def judge(self, is_right: bool, contestant: str = OURS) -> None:
        self._answers[contestant] += 1
        self._wrong[contestant] += not is_right

    def check(self, chat: lspfleet.Conversation, faulty_file: Path) -> float:
        """The seconds that one check takes. Its answer is judged."""
        seconds, report = timed(chat.check, faulty_file)
        self.judge(messages(report) == [PLANTED])
        return seconds

    @property
    def our_wrong_answers(self) -> int:
        return sum(count for name, count in self._wrong.items() if name.startswith(OURS))

    def answers_table(self) -> str:
        rows = [[name, f"{count:,}", f"{self._wrong[name]:,}"] for name, count in self._answers.items()]
        return table(["contestant", "answers checked", "wrong"], sorted(rows))
