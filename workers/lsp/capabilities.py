"""What a worker tells its server in `initialize`."""

import os

from lspfleet.base.framing import LspObject
from lspfleet.base.positions import to_uri
from lspfleet.config.launch import Launch
from lspfleet.version import VERSION

_ACTION_KINDS = ["", "quickfix", "refactor", "source"]


def workspace_folders(root: str) -> list[LspObject]:
    return [{"uri": to_uri(root), "name": os.path.basename(root) or root}]


def initialize_params(launch: Launch, *, pull: bool, push: bool) -> LspObject:
    """Only the wanted kinds of diagnostics are advertised, since servers compute whatever is."""
    document: LspObject = {
        "synchronization": {"didSave": True},
        "hover": {"contentFormat": ["markdown", "plaintext"]},
        "documentSymbol": {"hierarchicalDocumentSymbolSupport": True},
        "codeAction": {
            "codeActionLiteralSupport": {"codeActionKind": {"valueSet": _ACTION_KINDS}},
            "dataSupport": True,
            "resolveSupport": {"properties": ["edit"]},
        },
    }
    for plain in ("definition", "typeDefinition", "implementation", "references", "rename", "callHierarchy"):
        document[plain] = {}
    # Some servers propose an import only as a completion.
    document["completion"] = {"completionItem": {"labelDetailsSupport": True}}
    if pull:
        document["diagnostic"] = {"dynamicRegistration": True}
    if push:
        document["publishDiagnostics"] = {"versionSupport": True}
    return {
        "clientInfo": {"name": "lspfleet", "version": VERSION},
        "rootUri": to_uri(launch.root),
        "rootPath": launch.root,
        "workspaceFolders": workspace_folders(launch.root),
        "initializationOptions": launch.server.initialization_options,
        "capabilities": {
            # Several servers offer nothing else, so one encoding serves for all.
            "general": {"positionEncodings": ["utf-16"]},
            "textDocument": document,
            "workspace": {
                "configuration": True,
                "workspaceFolders": True,
                "symbol": {},
                # Without this it pushes, and answers every pull with nothing.
                # Needed by oxlint 1.99.0.
                "diagnostics": {"refreshSupport": pull},
                "fileOperations": {"willRename": True},
                "didChangeWatchedFiles": {"dynamicRegistration": True, "relativePatternSupport": True},
                "workspaceEdit": {
                    "documentChanges": True,
                    "resourceOperations": ["create", "rename", "delete"],
                },
            },
            "window": {"workDoneProgress": True},
            "experimental": {"serverStatusNotification": True},
        },
    }
