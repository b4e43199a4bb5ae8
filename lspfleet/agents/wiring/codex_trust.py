"""Whether Codex will run a hook. It records a digest of each one that the user has trusted, as of 0.177."""

import hashlib
import json
import re

from lspfleet.agents.wiring.documents import Table, lookup
from lspfleet.agents.wiring.hook_tables import RegisteredHook


def will_run(hook: RegisteredHook, source: str, config: Table) -> bool:
    """`source` is how Codex names the hook's file, and `config` is the user's."""
    event = re.sub(r"\B(?=[A-Z])", "_", hook.event).lower()
    state = lookup(config, "hooks", "state", ":".join([source, event, *map(str, hook.position)]))
    return lookup(state, "trusted_hash") == _digest(hook, event) and lookup(state, "enabled") is not False


def _digest(hook: RegisteredHook, event: str) -> str:
    defaults = {"async": False, "timeout": 1 if event in ("session_end", "interrupt") else 600}
    identity = {**hook.group, "event_name": event, "hooks": [defaults | hook.entry]}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(text.encode(errors='replace')).hexdigest()}"
