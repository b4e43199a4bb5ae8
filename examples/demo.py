"""Three agents work on five copies of a project, in a scratch fleet that may run two servers."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import lspfleet

AGENTS, WORKTREES, CAP = 3, 5, 2


def agent(name: str, worktrees: list[Path]) -> None:
    with lspfleet.connect(name, keep_warm=True) as fleet:
        chat = fleet.conversation(f"{name}-chat")
        for worktree in worktrees:
            pricing = worktree / "pricing.py"
            with chat.turn(), chat.edit(pricing) as edit:
                pricing.write_text(pricing.read_text().replace("list[int]", "list[int], tax: int"))
            report = edit.report.text(relative_to=worktree.parent)
            sys.stdout.write(f"{name} gave total() a second parameter in {worktree.name}.\n{report}\n\n")


def show(*command: str) -> None:
    print(f"$ lspfleet {' '.join(command)}", flush=True)
    subprocess.run([sys.executable, "-m", "lspfleet", *command], check=True)
    print(flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory(prefix="demo-") as scratch:
        os.environ["LSPFLEET_HOME"] = scratch
        Path(scratch, "config.toml").write_text(f"max_servers = {CAP}\n")
        shop = Path(__file__).with_name("shop")
        worktrees = [shutil.copytree(shop, f"{scratch}/shop-{number + 1}") for number in range(WORKTREES)]
        try:
            agents = [
                subprocess.Popen(
                    [sys.executable, __file__, f"agent-{number + 1}", *worktrees[number::AGENTS]]
                )
                for number in range(AGENTS)
            ]
            if {each.wait() for each in agents} != {0}:
                sys.exit("an agent failed")
            show("events")
            show("status")
        finally:
            show("stop")


if __name__ == "__main__":
    if sys.argv[1:]:
        agent(sys.argv[1], list(map(Path, sys.argv[2:])))
    else:
        main()
