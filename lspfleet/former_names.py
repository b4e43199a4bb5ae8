"""The names under which released versions had our modules. Importing one gives the module that it became."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType

MODULES = {
    "baselines": "coordinator.state.baselines",
    "channel": "protocol.channel",
    "coordinator.bridge": "coordinator.api.bridge",
    "coordinator.conversations": "coordinator.api.conversations",
    "coordinator.disk": "coordinator.api.disk",
    "coordinator.forkserver": "coordinator.processes.forkserver",
    "coordinator.leases": "coordinator.state.leases",
    "coordinator.ledger": "coordinator.state.ledger",
    "coordinator.messages": "coordinator.api.messages",
    "coordinator.ownership": "coordinator.state.ownership",
    "coordinator.planning": "coordinator.api.planning",
    "coordinator.policy": "coordinator.state.policy",
    "coordinator.relay": "coordinator.api.relay",
    "coordinator.requests": "coordinator.api.requests",
    "coordinator.roster": "coordinator.state.roster",
    "coordinator.runners": "coordinator.processes.runners",
    "coordinator.scheduler": "coordinator.state.scheduler",
    "coordinator.service": "coordinator.api.service",
    "coordinator.siblings": "coordinator.api.siblings",
    "coordinator.supervisor": "coordinator.processes.supervisor",
    "coordinator.tasks": "coordinator.processes.tasks",
    "coordinator.trees": "coordinator.processes.trees",
    "coordinator.worker": "coordinator.processes.worker",
    "framing": "base.framing",
    "home": "base.home",
    "notes": "protocol.notes",
    "positions": "base.positions",
    "processes": "base.processes",
    "sources": "base.sources",
    "system": "base.system",
    "wire": "protocol.wire",
    "workers.analyst": "workers.diagnostics.checker",
    "workers.artefacts": "workers.edits.absent_files",
    "workers.barrier": "workers.sync.barrier",
    "workers.capabilities": "workers.lsp.capabilities",
    "workers.cargo": "workers.diagnostics.cargo",
    "workers.changes": "workers.disk.changes",
    "workers.comparison": "workers.edits.baseline",
    "workers.delta": "workers.edits.matching",
    "workers.documents": "workers.sync.documents",
    "workers.freshness": "workers.diagnostics.strategies",
    "workers.inotify": "workers.disk.inotify",
    "workers.journal": "workers.sync.answer_cache",
    "workers.links": "workers.disk.symlinks",
    "workers.locating": "workers.navigation.locations",
    "workers.outskirts": "workers.disk.extra_folders",
    "workers.rewriting": "workers.refactoring.draft",
    "workers.rpc": "workers.lsp.rpc",
    "workers.scan": "workers.disk.scan",
    "workers.search": "workers.edits.sweep",
    "workers.server": "workers.process.server",
    "workers.session": "workers.lsp.session",
    "workers.stderr": "workers.process.stderr",
    "workers.surroundings": "workers.disk.restart_triggers",
    "workers.tree": "workers.process.tree",
    "workers.tsserver": "workers.diagnostics.tsserver",
    "workers.turns": "workers.sync.rwlock",
}
# By present name, the classes that had another.
_CLASSES = {
    "AbsentFiles": "Artefacts",
    "AnswerCache": "Journal",
    "Baseline": "Comparison",
    "Checker": "Analyst",
    "ExtraFolders": "Outskirts",
    "ReadWriteLock": "Turns",
    "RestartTriggers": "Surroundings",
}


class _Importer:
    """It is asked only after Python's own finders have failed."""

    def find_spec(self, name: str, path: object, target: object = None) -> "ModuleSpec | None":
        if not (name.startswith("lspfleet.") and name.removeprefix("lspfleet.") in MODULES):
            return None
        from importlib.machinery import ModuleSpec

        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: "ModuleSpec") -> None:
        return None

    def exec_module(self, stand_in: "ModuleType") -> None:
        from importlib import import_module

        module = import_module(f"lspfleet.{MODULES[stand_in.__name__.removeprefix('lspfleet.')]}")
        for present in _CLASSES.keys() & vars(module).keys():
            vars(module).setdefault(_CLASSES[present], vars(module)[present])
        sys.modules[stand_in.__name__] = module


def install() -> None:
    sys.meta_path.append(_Importer())
