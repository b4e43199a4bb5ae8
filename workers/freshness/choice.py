"""Finding the strategy that a server's entry in the catalog names."""

from lspfleet import languages
from lspfleet.config.catalog import ServerEntry
from lspfleet.workers.freshness.auto import Auto
from lspfleet.workers.freshness.strategies import PlantedFault, Prompted, Pull, Push, Strategy

_GENERAL: dict[str, type[Strategy]] = {
    "auto": Auto,
    "pull": Pull,
    "push": Push,
    "probe": PlantedFault,
    "tracer": PlantedFault,
    "prompted": Prompted,
}


def strategy_for(server: ServerEntry) -> type[Strategy]:
    known = dict(_GENERAL)
    for support in languages.all_support():
        known |= support.strategies()
    return known[server.freshness]
