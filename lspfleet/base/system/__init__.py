"""All that is particular to Linux, each with a portable counterpart.

LSPFLEET_PORTABLE chooses the portable side on Linux too, so that the tests can run it. The sides name a
process differently, so all processes of a fleet must be on the same one.
"""

import os
import sys
import time

FORCE_PORTABLE = "LSPFLEET_PORTABLE"
LINUX = sys.platform == "linux" and not os.environ.get(FORCE_PORTABLE)

if LINUX:
    from lspfleet.base.system import linux as _side
else:
    from lspfleet.base.system import portable as _side  # type: ignore[no-redef]

adopt_orphans = _side.adopt_orphans
as_stored = _side.as_stored
boot_identity = _side.boot_identity
exit_descriptor = _side.exit_descriptor
is_peer_hidden = _side.is_peer_hidden
is_same_user = _side.is_same_user
machine_identity = _side.machine_identity
name_and_parent = _side.name_and_parent
process_identity = _side.process_identity
real_path_of = _side.real_path_of
Selector = _side.Selector

_CLOCK_ORIGIN = time.time() - time.clock_gettime(_side.STEADY_CLOCK)


def steady_time() -> float:
    """Seconds since 1970, on a clock that does not jump while this process lives."""
    return _CLOCK_ORIGIN + time.clock_gettime(_side.STEADY_CLOCK)


def half_of_the_cores() -> int:
    """What work may use that nobody is waiting for."""
    return max(_side.cores() // 2, 1)
