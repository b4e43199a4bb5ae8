"""Claims, turns, hand-overs and cleanup."""

import pytest

import lspfleet
from support.phases import PHASES, Trap, coordinator, states, tree, until_gone
from support.sandbox import is_alive, messages, until

pytest_plugins = ["support.phases"]


def working(box, id="chat", name="old", root="a", **kwargs):
    """A conversation that has a server."""
    chat = box.chat(id, name=name, **kwargs)
    assert chat.check(box.file(root)).clean
    return chat


def test_a_conversation_has_one_owner(box):
    old, new = working(box), box.connect("new")
    with pytest.raises(lspfleet.OwnedElsewhere, match="owned by 'old'"):
        new.conversation("chat")
    assert box.chat(name="old").epoch == old.epoch
    assert (new.owner("chat").name, new.owner("chat").epoch) == ("old", old.epoch)


def test_of_many_claims_at_once_one_wins(box, background):
    claims = [background(box.connect(f"runner{n}").conversation, "chat") for n in range(12)]
    assert (
        sorted(type(claim.exception()).__name__ for claim in claims) == ["NoneType"] + ["OwnedElsewhere"] * 11
    )


def test_edits_and_requests_share_the_slot_and_looking_acquires_nothing(box):
    box.mock(results={"textDocument/hover": {"contents": "a word"}}, capabilities={"hoverProvider": True})
    chat, file = box.chat(), box.file("a")
    assert box.connect("other").owner("chat").state == "idle"
    assert box.servers() == []
    with chat.turn(), chat.edit(file) as edit:
        file.write_text("ERROR new\n")
    assert messages(edit.report) == ["new"]
    assert chat.hover(file, 1, 1).text == "a word"
    assert [server["slots"] for server in box.servers()] == [1]
    assert len(box.records("start")) == 1


def test_released_means_that_the_processes_are_gone(box):
    box.mock(stubborn=True, children=["plain", "setsid"])
    old, new = working(box), box.connect("new")
    assert new.release("chat") is lspfleet.ReleaseOutcome.RELEASED
    assert not any(map(is_alive, tree(box.records("start")[0])))
    assert new.owner("chat") is None
    assert new.conversation("chat").epoch > old.epoch


def test_nobody_can_claim_until_the_cleanup_has_finished(box, faults, background):
    working(box)
    new = box.connect("new")
    faults.on("slow-confirm")
    release = background(new.release, "chat")
    until(lambda: faults.struck("slow-confirm"))
    with pytest.raises(lspfleet.OwnedElsewhere):
        new.conversation("chat")
    assert (new.owner("chat").state, release.done()) == ("cleaning", False)
    faults.off()
    assert release.result() == "released"


def test_a_running_turn_is_busy_and_nothing_is_touched(box):
    old, new = working(box), box.connect("new")
    with old.turn():
        before = new.owner("chat")
        assert new.release("chat") is lspfleet.ReleaseOutcome.BUSY
        with pytest.raises(lspfleet.ConversationBusy, match=r"'old' is running a turn\. Retry"):
            new.conversation("chat", take_over=True)
        assert new.owner("chat") == before
        assert old.check(box.file("a")).clean
    assert (states(box), len(box.records("start")), box.records("shutdown")) == (["ready"], 1, [])
    old.begin_turn()
    assert new.release("chat", force=True) == "released"


def test_a_stale_handle_can_do_nothing_even_when_its_runner_owns_again(box):
    stale, file = working(box), box.file("a")
    assert box.connect("new").conversation("chat", take_over=True).check(file).clean
    fresh = box.connect("old").conversation("chat", take_over=True)
    fresh.begin_turn()
    for call in (stale.check, stale.warm, stale.before_edit, stale.after_edit, lambda _: stale.begin_turn()):
        with pytest.raises(lspfleet.OwnershipLost):
            call(file)
    for teardown in (stale.end_turn, stale.settle, stale.dispose):
        teardown()
    assert box.connect().owner("chat").state == "turn"
    assert [start["siblings"] for start in box.records("start")] == [0, 0]


def test_a_failed_cleanup_keeps_the_owner_is_never_busy_and_is_tried_again(box, faults):
    box.configure(sweep_seconds=3600, max_servers=1)
    old, new = working(box), box.connect("new")
    requests = len(box.records("textDocument/diagnostic"))
    faults.on("undying")
    assert [new.release("chat"), new.release("chat")] == [lspfleet.ReleaseOutcome.FAILED] * 2
    assert faults.struck("undying") == 2
    for call in (lambda: new.conversation("chat", take_over=True), old.begin_turn, old.settle):
        with pytest.raises(lspfleet.CleanupFailed, match=r"stuck in the kernel\. Retry"):
            call()
    owner = new.owner("chat")
    assert (owner.name, owner.epoch, owner.state) == ("old", old.epoch, "failed")
    assert owner.cause == "it is stuck in the kernel"
    assert len(box.records("textDocument/diagnostic")) == requests
    # The tree still counts against the cap.
    assert new.conversation("other").check(box.file("b"), wait=0.1).files[0].status == "pending"

    faults.off()
    assert new.release("chat") == "released"


def test_a_failed_release_does_not_happen_later_by_itself(box, faults):
    box.configure(sweep_seconds=0.05)
    old, new = working(box), box.connect("new")
    faults.on("undying")
    assert new.release("chat") == "failed"
    faults.off()
    until(lambda: new.owner("chat").state == "settled")
    with old.turn():
        assert old.check(box.file("a")).clean


def test_the_sweep_releases_lapsed_claims_and_asks_again_after_a_failure(box, faults):
    lapsing, busy, other = working(box), working(box, "busy", root="b"), box.connect("other")
    busy.begin_turn()
    box.chat("abandoned", name="hook", detached=True).begin_turn()
    faults.on("undying")
    box.configure(sweep_seconds=0.05, owner_ttl_minutes=0.001)
    until(lambda: faults.struck("undying") >= 3 and other.owner("abandoned") is None)
    assert other.owner("chat").name == "old"
    faults.off()
    until(lambda: other.owner("chat") is None)
    assert other.owner("busy").state == "turn"

    box.configure(owner_ttl_minutes=30)
    assert lapsing.check(box.file("a")).clean
    assert other.owner("chat").epoch == lapsing.epoch


def test_a_lapsed_claim_is_lost_once_another_has_claimed(box):
    lapsing, other = box.chat(name="old"), box.connect("other")
    box.configure(sweep_seconds=0.05, owner_ttl_minutes=0.001)
    until(lambda: other.owner("chat") is None)
    other.conversation("chat").dispose()
    with pytest.raises(lspfleet.OwnershipLost):
        lapsing.check(box.file("a"))


def test_settle_waits_keeps_ownership_and_fences_until_the_next_turn(box):
    chat, file = working(box), box.file("a")
    chat.begin_turn()
    chat.settle()
    assert not any(map(is_alive, tree(box.records("start")[0])))
    with pytest.raises(lspfleet.Settled):
        chat.check(file)
    assert (box.connect().owner("chat").state, box.servers()) == ("settled", [])
    with chat.turn():
        assert chat.check(file).clean


def test_dispose_returns_at_once_and_ownership_ends_with_the_cleanup(box, faults):
    chat, other = working(box), box.connect("other")
    faults.on("slow-confirm")
    chat.dispose()
    assert other.owner("chat").state == "cleaning"
    faults.off()
    until(lambda: other.owner("chat") is None)
    assert box.servers() == []


def test_teardown_starts_nothing_and_is_not_forgotten(box):
    fleet = box.connect()
    fleet.settle("unknown")
    fleet.dispose("unknown")
    assert box.processes() == []
    settled, disposed = fleet.conversation("settled"), fleet.conversation("disposed")
    box.chat("foreign", name="other")
    box.cli("stop")
    settled.settle()
    disposed.dispose()
    fleet.dispose("foreign")
    assert box.processes() == []
    assert [getattr(fleet.owner(id), "state", None) for id in ("settled", "disposed", "foreign")] == [
        "settled",
        None,
        "idle",
    ]
    assert box.records("start") == []


@pytest.mark.everyday("routing")
@pytest.mark.parametrize("phase", ["routing", *PHASES])
def test_cleanup_fences_a_request_in_any_phase(box, faults, background, phase):
    trap, chat = Trap(box, faults, phase), box.chat()
    request = background(chat.check, trap.file)
    until(trap.has_sprung)
    settling = background(chat.settle)
    assert isinstance(request.exception(30), lspfleet.Settled)
    if phase == "reserved":  # it cannot be done before the worker exists
        trap.let_go()
    settling.result()
    trap.let_go()
    assert box.servers() == []
    assert not [pid for start in box.records("start") for pid in tree(start) if is_alive(pid)]


def test_cleanup_fences_a_queued_request_and_a_held_place(box, faults, background):
    box.configure(max_servers=1)
    trap, busy = Trap(box, faults, "in flight"), box.chat("busy")
    first = background(busy.check, trap.file)
    until(trap.has_sprung)
    assert box.chat("held").check(box.file("b"), wait=0).files[0].status == "pending"
    queued = background(box.chat("queued").check, box.file("c"))
    until(lambda: len(lspfleet.status()["queue"]) == 2)
    assert [box.connect("other").release(id) for id in ("held", "queued")] == ["released"] * 2
    assert isinstance(queued.exception(30), lspfleet.OwnershipLost)
    trap.let_go()
    assert messages(first.result()) == ["found"]
    busy.settle()
    assert (box.servers(), len(box.records("start"))) == ([], 1)


@pytest.mark.everyday("False")
@pytest.mark.parametrize("fails", [False, True])
def test_concurrent_cleanups_join_and_share_the_result(box, faults, background, fails):
    box.configure(sweep_seconds=3600)
    chat = working(box)
    faults.on("slow-confirm")
    settling = background(chat.settle)
    until(lambda: faults.struck("slow-confirm"))
    release = background(box.connect("other").release, "chat")
    until(lambda: box.sql("SELECT 1 FROM conversations WHERE purpose = 'release'"))
    if fails:
        faults.on("undying")
    faults.off("slow-confirm")
    assert release.result() == ("failed" if fails else "released")
    assert isinstance(settling.exception(), lspfleet.CleanupFailed if fails else type(None))
    assert len(box.records("shutdown")) == len(box.events("released")) == 1


def test_cleanup_spares_others_on_a_shared_server(box, faults, background):
    trap, leaving, staying = Trap(box, faults, "in flight"), box.chat("leaving"), box.chat("staying")
    cancelled = background(leaving.check, trap.file)
    until(trap.has_sprung)
    answered = background(staying.check, trap.file)
    until(lambda: box.servers()[0]["inflight"] == 2)
    leaving.settle()
    assert isinstance(cancelled.exception(30), lspfleet.Settled)
    trap.let_go()
    assert messages(answered.result()) == ["found"]
    assert len(box.records("start")) == 1


def test_a_change_of_root_waits_for_requests_then_for_the_old_server(box, faults, background):
    trap, chat = Trap(box, faults, "in flight"), box.chat()
    first = background(chat.check, trap.file)
    until(trap.has_sprung)
    second = background(chat.check, box.file("b"))
    until(lambda: lspfleet.status()["queue"])
    assert states(box) == ["ready"]
    faults.on("slow-confirm")
    box.open_gate("in-flight")
    assert messages(first.result()) == ["found"]
    until(lambda: faults.struck("slow-confirm"))
    assert states(box) == ["stopping"]
    faults.off()
    assert second.result().clean


def test_keep_warm_leaves_the_server_for_the_next_owner(box):
    working(box, keep_warm=True).check(box.file("b"))
    new = box.connect("new").conversation("chat", take_over=True)
    assert [server["slots"] for server in box.servers()] == [0, 0]
    assert new.check(box.file("a")).clean
    assert len(box.records("start")) == 2


def test_leaving_releases_unless_the_runner_is_detached_or_acts_for_a_pid(box):
    agent, other = box.spawn("sleep", "600"), box.connect("other")
    runners = {"own": {}, "detached": {"detached": True}, "proxy": {"pid": agent.pid}}
    for id, options in runners.items():
        with lspfleet.connect(id, **options) as fleet:
            fleet.conversation(id).begin_turn()
    assert [id for id in runners if other.owner(id)] == ["detached", "proxy"]
    agent.kill()
    until(lambda: other.owner("proxy") is None)


def test_the_release_command_names_each_outcome(box, faults):
    chat = working(box)
    with chat.turn():
        busy = box.cli("release", "chat")
    faults.on("undying")
    failed = box.cli("release", "chat")
    faults.off()
    released = box.cli("release", "chat")
    outcomes = [(each.stdout, bool(each.returncode)) for each in (busy, failed, released)]
    assert outcomes == [("busy\n", True), ("failed\n", True), ("released\n", False)]
    assert "--force" in busy.stderr and "stuck in the kernel" in failed.stderr


def test_restart_keeps_the_turn_and_moves_the_call_on(box, faults, background):
    trap, chat = Trap(box, faults, "in flight"), box.chat()
    chat.begin_turn()
    request = background(chat.check, trap.file)
    until(trap.has_sprung)
    old = [coordinator().pid, *tree(box.records("start")[0])]
    assert box.cli("restart").returncode == 0
    until_gone(old)
    trap.let_go()
    assert messages(request.result()) == ["found"]
    assert box.connect("other").release("chat") == "busy"


def test_a_claim_lapses_while_no_coordinator_runs(box):
    box.chat(name="gone", detached=True).begin_turn()
    box.cli("stop")
    box.configure(owner_ttl_minutes=0.0001, sweep_seconds=3600)
    assert box.chat().epoch == 2
