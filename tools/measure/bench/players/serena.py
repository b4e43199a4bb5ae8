"""Serena's solidlsp, by the request behind its tool for a file's diagnostics. `serena SERVER`.

Serena ships with its before-and-after comparison turned off, so it pays for one request and no baseline.
"""

import functools
import os
import shutil
import sys
from pathlib import Path

from solidlsp import SolidLanguageServer
from solidlsp.ls_config import LanguageServerConfig, LanguageServerId
from solidlsp.settings import SolidLSPSettings

from measure.bench.players.protocol import Errors, Request, error_lines, serve

LANGUAGE, PROGRAM = {
    "pyright": (LanguageServerId.PYTHON, "pyright-langserver"),
    "typescript-language-server": (LanguageServerId.TYPESCRIPT, "typescript-language-server"),
}[sys.argv[1]]


@functools.cache
def server_for(root: str) -> SolidLanguageServer:
    # Without a path of ours it would download a server.
    if not (installed := shutil.which(PROGRAM)):
        raise FileNotFoundError(PROGRAM)
    # Its pyright takes the interpreter from PATH.
    os.environ["PATH"] = f"{root}/.venv/bin{os.pathsep}{os.environ['PATH']}"
    settings = SolidLSPSettings(
        project_data_path=str(Path.home() / "project"),
        ls_specific_settings={LANGUAGE: {"ls_path": installed}},
    )
    return SolidLanguageServer.create(
        LanguageServerConfig(LANGUAGE), root, solidlsp_settings=settings
    ).start()


def edit(request: Request) -> Errors:
    server = server_for(request.root)
    request.write()
    return error_lines(server.request_text_document_diagnostics(request.file))


serve(edit)
