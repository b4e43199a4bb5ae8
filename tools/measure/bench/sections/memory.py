"""The fleet's own memory: how much it is, and whether use makes it grow."""

from collections.abc import Callable, Iterator

from measure.bench import gauges
from measure.bench.run import Run
from measure.scratch import PLANTED, faulty_file, scratch_fleet
from measure.tables import Row, target, targets
from support.sandbox import messages, write

_SERVER_COUNTS = (1, 4, 12)
_FLAT = 1.05


def measure(run: Run) -> Iterator[str]:
    yield (
        "The PSS of the coordinator, its fork server, the workers and their guards. "
        "Growth is from the end of the first tenth of the work to the end of all."
    )
    yield targets(*_by_servers(run), _over_requests(run), _over_spawns(run))


def _by_servers(run: Run) -> Iterator[Row]:
    with scratch_fleet(max_servers=max(_SERVER_COUNTS)) as box:
        for count in range(1, max(_SERVER_COUNTS) + 1):
            run.check(box.chat(f"chat-{count}"), faulty_file(box, f"root-{count}"))
            if count in _SERVER_COUNTS:
                mib, limit = gauges.pss_mib(gauges.own_processes()), 60 + 12 * count
                yield target(f"servers: {count}", f"at most {limit} MiB", f"{mib:.1f} MiB", met=mib <= limit)


def _over_requests(run: Run) -> Row:
    with scratch_fleet() as box:
        chat, file = box.chat(), faulty_file(box, "root")

        def request(number: int) -> None:
            """Edits and checks take turns, and no text comes twice."""
            match number % 4:
                case 0:
                    chat.before_edit(file)
                case 1:
                    write(file, f"ERROR {PLANTED}\nERROR new {number}\n")
                    run.judge(messages(chat.after_edit(file)) == [f"new {number}"])
                case _:
                    write(file, f"ERROR {PLANTED}\nline {number}\n")
                    run.check(chat, file)

        return _growth("requests", run.size(50_000, quick=1000), request)


def _over_spawns(run: Run) -> Row:
    with scratch_fleet(max_servers=1) as box:
        chat, count = box.chat(), run.size(1000, quick=30)
        row = _growth("spawns", count, lambda number: run.check(chat, faulty_file(box, f"root-{number}")))
        assert box.servers()[0]["server_id"] == count, "each root was to have a server of its own"
        return row


def _growth(noun: str, count: int, step: Callable[[int], object]) -> Row:
    def after(numbers: range) -> tuple[float, int]:
        for number in numbers:
            step(number)
        ours = gauges.own_processes()
        gauges.await_quiet(ours)
        return gauges.pss_mib(ours), gauges.descriptors(ours)

    early_mib, early_descriptors = after(range(count // 10))
    late_mib, late_descriptors = after(range(count // 10, count))
    return target(
        f"over {count:,} {noun}",
        f"flat: within {_FLAT - 1:.0%}, and no more descriptors",
        f"{early_mib:.1f} to {late_mib:.1f} MiB, {early_descriptors} to {late_descriptors} descriptors",
        met=late_mib <= _FLAT * early_mib and late_descriptors <= early_descriptors,
    )
