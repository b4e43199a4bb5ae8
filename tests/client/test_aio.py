"""The asyncio client, and what cancelling it leaves behind."""

import asyncio
import os
import signal

import pytest

import lspfleet
from lspfleet import aio
from support.phases import PHASES, Trap, coordinator
from support.sandbox import messages, until

pytest_plugins = ["support.phases"]


async def cancel_when(condition, call):
    task = asyncio.create_task(call)
    await asyncio.to_thread(until, condition)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


def books(box):
    status = lspfleet.status()
    return (
        len(status["leases"]),
        len(status["queue"]),
        len(box.sql("SELECT 1 FROM slots WHERE protected_until")),
    )


@pytest.mark.parametrize("name", ["Fleet", "Conversation"])
def test_both_clients_offer_the_same_calls(name):
    def calls(module):
        return {each for each in vars(getattr(module, name)) if not each.startswith("_")}

    assert calls(aio) == calls(lspfleet)


def test_a_whole_run(box):
    file = box.file("a", "ERROR old\n")

    async def run():
        async with aio.connect("harness") as fleet:
            chat = await fleet.conversation("chat")
            async with chat.turn():
                async with chat.edit(file) as edit:
                    file.write_text("ERROR old\nERROR new\n")
                assert await fleet.release("chat") == "busy"
            reports = await asyncio.gather(*(chat.check(file) for _ in range(20)))
            return edit.report, reports

    edit, reports = asyncio.run(run())
    assert messages(edit) == ["new"]
    assert list(map(messages, reports)) == [["old", "new"]] * 20
    assert (box.connect().owner("chat"), box.servers()) == (None, [])


@pytest.mark.everyday("routing")
@pytest.mark.parametrize("phase", ["routing", *PHASES])
def test_cancelling_returns_the_lease_and_ends_the_turn(box, faults, phase):
    box.configure(max_servers=1)
    trap = Trap(box, faults, phase)

    async def turn(chat):
        async with chat.turn():
            await chat.check(trap.file, wait=600, timeout=600)

    async def run():
        async with aio.connect() as fleet:
            chat = await fleet.conversation("chat")
            await cancel_when(trap.has_sprung, turn(chat))
            assert (await fleet.owner("chat")).state == "idle"
            until(lambda: books(box) == (0, 0, 0))
            trap.let_go()
            assert (await chat.check(box.file("next"))).clean

    asyncio.run(run())


def test_cancelling_gives_up_a_place_in_the_queue(box, faults, background):
    box.configure(max_servers=1)
    trap = Trap(box, faults, "in flight")
    busy = background(box.chat("busy").check, trap.file)
    until(trap.has_sprung)

    async def run():
        async with aio.connect() as fleet:
            chat = await fleet.conversation("chat")
            await cancel_when(lambda: books(box) == (1, 1, 0), chat.check(box.file("b"), wait=600))
            until(lambda: books(box) == (1, 0, 0))

    try:
        asyncio.run(run())
    finally:
        trap.let_go()
    assert messages(busy.result()) == ["found"]
    assert len(box.records("start")) == 1


def test_cancelling_while_the_coordinator_starts_or_is_greeted(box):
    async def run():
        async with aio.connect() as fleet:
            await cancel_when((box.home / "start.lock").exists, fleet.conversation("chat"))
            await fleet.conversation("chat")
            (frozen := coordinator()).suspend()
            try:
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(aio.connect("new").conversation("other"), 0.05)
            finally:
                frozen.resume()
            assert await fleet.owner("other") is None

    asyncio.run(run())


def test_cancelling_settle_does_not_cancel_the_cleanup(box, faults):
    async def run():
        async with aio.connect() as fleet:
            chat = await fleet.conversation("chat")
            await chat.check(box.file("a"))
            faults.on("slow-confirm")
            await cancel_when(lambda: faults.struck("slow-confirm"), chat.settle())
            faults.off()
            until(lambda: not box.servers())
            assert (await fleet.owner("chat")).state == "settled"

    asyncio.run(run())


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_cancelling_works_while_a_forked_child_holds_the_connection(box, faults):
    trap = Trap(box, faults, "in flight")

    async def run():
        async with aio.connect() as fleet:
            chat = await fleet.conversation("chat")
            if not (child := os.fork()):
                signal.pause()
            try:
                await cancel_when(trap.has_sprung, chat.check(trap.file, timeout=600))
                until(lambda: books(box) == (0, 0, 0))
            finally:
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)

    asyncio.run(run())
