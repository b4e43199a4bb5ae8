"""Finding the strategy that a server's entry in the catalog names."""

from lspfleet import languages
from lspfleet.config.catalog import ServerEntry
from lspfleet.workers.freshness.auto import AutoStrategy
from lspfleet.workers.freshness.strategies import (
    PlantedFaultStrategy,
    PromptedStrategy,
    PullStrategy,
    PushStrategy,
    Strategy,
)

_GENERAL: dict[str, type[Strategy]] = {
    "auto": AutoStrategy,
    "pull": PullStrategy,
    "push": PushStrategy,
    "probe": PlantedFaultStrategy,
    "tracer": PlantedFaultStrategy,
    "prompted": PromptedStrategy,
}


def strategy_for(server: ServerEntry) -> type[Strategy]:
    known = dict(_GENERAL)
    for support in languages.all_support():
        known |= support.strategies()
    return known[server.freshness]
