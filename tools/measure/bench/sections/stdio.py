"""What `lspfleet stdio` adds to a request of an LSP client."""

import contextlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from measure.bench.players.bare_client import BareClient
from measure.bench.run import OURS, Run
from measure.samples import interleaved, timed
from measure.scratch import INSTANT, PLANTED, faulty_file, scratch_fleet
from measure.tables import at_most_more, targets
from support.sandbox import LSPFLEET


def measure(run: Run) -> Iterator[str]:
    rounds = run.size(5000, quick=200)
    with scratch_fleet() as box, contextlib.ExitStack() as stack:
        file, mock = faulty_file(box, "root"), box.mock_command(record=False)
        box.configure(projects={str(box.folder): {"allow": box.mock_rights}})
        pulls = []
        for name, command in {OURS: [LSPFLEET, "stdio", "--", *mock], "floor": mock}.items():
            client = stack.enter_context(contextlib.closing(BareClient(command, file.parent)))
            client.show(file, file.read_text(), INSTANT)
            pulls.append(partial(_pull, run, name, client, file))
        interleaved(1, *pulls)
        relayed, direct = interleaved(rounds, *pulls)
    yield f"A bare client asks an instant mock for diagnostics {rounds:,} times each way, in turns."
    yield targets(at_most_more("through `lspfleet stdio -- COMMAND`, over directly", relayed, direct, 1))


def _pull(run: Run, name: str, client: BareClient, file: Path) -> float:
    seconds, found = timed(client.pull, file)
    run.judge([each["message"] for each in found] == [PLANTED], name)
    return seconds
