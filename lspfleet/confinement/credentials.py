"""Where users keep credentials. No confined program can read these places."""

import os
import pwd
from collections.abc import Iterator, Mapping

from lspfleet.base.home import user_home
from lspfleet.base.tolerance import tolerating

# By the variable that can move a folder: its usual place in the home, and what it has of credentials.
# A folder that may also hold code, as an agent's has worktrees and cargo's has crates, is not hidden whole.
_FOLDERS = {
    "HOME": (
        "",
        """
        .ssh .gnupg .password-store .pki .netrc .authinfo .git-credentials .hgrc .subversion/auth
        .aws .azure .oci .kube .docker .boto .s3cfg .databrickscfg .fly .doppler .vault-token .cloudflared
        .terraformrc .terraform.d/credentials.tfrc.json .pulumi/credentials.json .kaggle .wrangler
        .npmrc .yarnrc .yarnrc.yml .bunfig.toml .pypirc .gem/credentials .bundle/config .composer/auth.json
        .m2/settings.xml .m2/settings-security.xml .nuget/NuGet .pgpass .my.cnf .mylogin.cnf
        .env .envrc .secrets .profile .bashrc .bash_profile .zshrc .zshenv .zprofile
        .bash_history .zsh_history .python_history .node_repl_history .psql_history .mysql_history
        .claude.json .mozilla .thunderbird
        Library/Keychains Library/Cookies
        """,
    ),
    "XDG_CONFIG_HOME": (
        ".config",
        """
        gcloud gh hub glab-cli git/credentials github-copilot op sops rclone doctl hcloud heroku netlify
        stripe configstore containers/auth.json helm/registry pypoetry/auth.toml composer/auth.json pip
        fish google-chrome chromium BraveSoftware microsoft-edge opencode/opencode.json
        """,
    ),
    "XDG_DATA_HOME": (
        ".local/share",
        "keyrings kwalletd python_keyring uv/credentials fish/fish_history opencode/auth.json",
    ),
    "XDG_RUNTIME_DIR": (None, "containers/auth.json"),
    "CARGO_HOME": (".cargo", "credentials credentials.toml"),
    "GRADLE_USER_HOME": (".gradle", "gradle.properties"),
    "HF_HOME": (".cache/huggingface", "token stored_tokens"),
    "CLAUDE_CONFIG_DIR": (".claude", ".credentials.json .claude.json settings.json history.jsonl projects"),
    "CODEX_HOME": (".codex", "auth.json config.toml history.jsonl sessions"),
    "GEMINI_CLI_HOME": ("", ".gemini/oauth_creds.json .gemini/settings.json .gemini/.env"),
    "QWEN_HOME": (".qwen", "oauth_creds.json settings.json .env"),
    "COPILOT_HOME": (".copilot", "config.json mcp-config.json"),
    "PI_CODING_AGENT_DIR": (".pi/agent", "auth.json"),
}
# Each names credentials directly, as a list of paths.
_FILES = (
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AZURE_CONFIG_DIR",
    "CLOUDSDK_CONFIG",
    "DOCKER_CONFIG",
    "GH_CONFIG_DIR",
    "GNUPGHOME",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "KUBECONFIG",
    "NETRC",
    "NPM_CONFIG_USERCONFIG",
    "npm_config_userconfig",
    "PASSWORD_STORE_DIR",
    "PGPASSFILE",
)
_OF_THE_MACHINE = ("/run/secrets", "/run/credentials")
# Only root could read these anyway.
_OF_ROOT = ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/ssh", "/etc/ssl/private")
_VARIABLES = frozenset({*_FOLDERS, *_FILES})


def variables_in(env: Mapping[str, str]) -> dict[str, str]:
    """Those that `places` needs."""
    return {name: env[name] for name in _VARIABLES.intersection(env)}


def homes(variables: Mapping[str, str], project: str) -> set[str]:
    """The user's home, the one that the agent was given, and for root that of the project's owner."""
    found = {user_home(), variables.get("HOME", "")}
    if os.geteuid() == 0:
        with tolerating(OSError, KeyError):
            found.add(pwd.getpwuid(os.stat(project).st_uid).pw_dir)
    return {os.path.realpath(home) for home in found if os.path.isabs(home)}


def places(variables: Mapping[str, str], project: str) -> set[str]:
    """By real path. A place need not exist yet, but its folder does."""
    found = {os.path.realpath(path) for path in _named_directly(variables)}
    for folder, names in _folders(variables, homes(variables, project)):
        with tolerating(OSError):
            found.update(_places_in(folder, names))
    return {path for path in found if path not in ("/", os.devnull)}


def _named_directly(variables: Mapping[str, str]) -> Iterator[str]:
    for name in _FILES:
        yield from filter(os.path.isabs, variables.get(name, "").split(os.pathsep))
    yield from _OF_THE_MACHINE
    if os.geteuid() == 0:
        yield from _OF_ROOT


def _folders(variables: Mapping[str, str], homes: set[str]) -> Iterator[tuple[str, list[str]]]:
    for variable, (usual, names) in _FOLDERS.items():
        folders = {os.path.join(home, usual) for home in homes} if usual is not None else set()
        if os.path.isabs(moved := variables.get(variable, "")):
            folders.add(moved)
        for folder in {os.path.realpath(folder) for folder in folders if os.path.isdir(folder)}:
            yield folder, names.split()


def _places_in(folder: str, names: list[str]) -> Iterator[str]:
    present = set(os.listdir(folder))
    for name in names:
        path = os.path.join(folder, name)
        if name.partition("/")[0] in present:
            yield from _with_link_targets(path)
        elif "/" not in name:
            yield path


def _with_link_targets(path: str) -> Iterator[str]:
    """Dotfiles are often links into a repository, and so are the keys in ~/.ssh."""
    targets = [os.path.realpath(path)]
    if os.path.isdir(path):
        with tolerating(OSError), os.scandir(path) as entries:
            links = [entry.path for entry in entries if entry.is_symlink() and entry.is_file()]
            targets += map(os.path.realpath, links)
    # All users can read Nix's store, and it is too large to be allowed entry by entry.
    return (target for target in targets if not target.startswith("/nix/store/"))
