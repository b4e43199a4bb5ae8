import psutil
import pytest

from .descriptions import HOSTS
from .workplace import Workplace


@pytest.fixture(params=HOSTS, ids=lambda host: host.variant or host.name)
def host(request):
    return request.param


@pytest.fixture
def no_strays():
    """Hosts strip their children's environment, by which `box` knows its own. Here all processes are ours."""
    before = set(psutil.pids())
    yield
    strays = [each for each in psutil.process_iter(["cmdline"]) if each.pid not in before]
    _, strays = psutil.wait_procs(strays, timeout=10)
    assert not [each.info for each in strays]


@pytest.fixture
def place(host, no_strays, box):
    """The test fails if it leaves a process, or a conversation that has an owner."""
    workplace = Workplace(host, box)
    yield workplace
    workplace.close()
