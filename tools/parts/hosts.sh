# The real agent hosts, for tests/hosts. docs/hosts.md lists these versions. In the folder `latest-hosts`, each
# is the newest release.
hosts=.cache/${HOSTS_FOLDER:-hosts}
version() {
    if [ "$hosts" = .cache/latest-hosts ]; then echo "${2:-latest}"; else echo "$1"; fi
}

# bubblewrap isolates the tests. A host that finds no ripgrep tries to download one.
conda_install "$hosts/node" nodejs=24.16.0 bubblewrap=0.11.1 ripgrep=15.2.0
(
    PATH=$PWD/$hosts/node/bin:$PATH
    npm_install "$hosts/claude-code" "@anthropic-ai/claude-code@$(version 2.1.358)"
    npm_install "$hosts/codex" "@openai/codex@$(version 0.177.3)"
    npm_install "$hosts/gemini" "@google/gemini-cli@$(version 0.72.0)"
    npm_install "$hosts/opencode" "opencode-ai@$(version 1.19.5)"
    npm_install "$hosts/opencode2" "@opencode/cli@$(version 2.2.5)"
    npm_install "$hosts/qwen" "@qwen-code/qwen-code@$(version 0.24.4)"
    npm_install "$hosts/copilot" "@github/copilot@$(version 1.0.102)"
    npm_install "$hosts/pi" "@earendil-works/pi-coding-agent@$(version 1.10.0)"
)
rm -rf "$hosts/agent-sdk"
pip_install "$hosts/agent-sdk" "claude-agent-sdk$(version ==0.2.205 '>=0.2.205')"
