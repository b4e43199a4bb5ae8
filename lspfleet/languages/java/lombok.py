"""Lombok writes methods as it compiles. jdtls sees them only if it runs with Lombok's jar as its agent."""

import os
import re
import zipfile
from glob import escape, glob

from msgspec import structs

from lspfleet.base.home import user_home
from lspfleet.base.tolerance import tolerating
from lspfleet.config.launch import Launch
from lspfleet.files.ignores import source_files
from lspfleet.files.paths import text_or_empty

_BUILD_FILES = ("/pom.xml", ".gradle", ".gradle.kts", ".versions.toml", "/.classpath")
_LISTED_JAR = re.compile(r'path="([^"]*lombok[^"/]*\.jar)"')
_VERSION = re.compile(r"\d+")


def with_agent(launch: Launch) -> Launch:
    if not (jar := _jar_for(launch)):
        return launch
    command = [*launch.server.command, f"--jvm-arg=-javaagent:{jar}"]
    return structs.replace(launch, server=structs.replace(launch.server, command=command))


def _jar_for(launch: Launch) -> str | None:
    """The newest that is at hand, since each release of jdtls needs a recent one."""
    files = (path for path in source_files(launch.root) if path.endswith(_BUILD_FILES))
    naming = {path: text for path in files if "lombok" in (text := text_or_empty(path))}
    if not naming:
        return None
    home = launch.env.get("HOME") or user_home()
    gradle = launch.env.get("GRADLE_USER_HOME") or f"{home}/.gradle"
    jars = [os.path.join(os.path.dirname(p), name) for p in naming for name in _LISTED_JAR.findall(naming[p])]
    jars += glob(f"{escape(home)}/.m2/repository/org/projectlombok/lombok/*/lombok-*[0-9].jar")
    jars += glob(
        f"{escape(gradle)}/caches/modules-2/files-2.1/org.projectlombok/lombok/*/*/lombok-*[0-9].jar"
    )
    return max(filter(_has_agent, jars), key=_version, default=None)


def _has_agent(jar: str) -> bool:
    """Java does not start with an agent that is none. Some distributions leave out the part for Eclipse."""
    with tolerating(OSError, zipfile.BadZipFile), zipfile.ZipFile(jar) as archive:
        return any("/eclipse/agent/EclipsePatcher" in name for name in archive.namelist())
    return False


def _version(jar: str) -> list[int]:
    return list(map(int, _VERSION.findall(os.path.basename(jar))))
