# The rest of the tested servers. Only tests/workers/test_all_servers.py puts those in `more` on PATH.
pip_install .cache/servers/more/python \
    basedpyright==1.40.2 pyrefly==1.5.3 'python-lsp-server[pyflakes]==1.15.0' ruff==0.17.8
npm_install .cache/servers/more/node \
    bash-language-server@5.8.1 vscode-langservers-extracted@4.10.0 yaml-language-server@1.25.0
command -v shellcheck >/dev/null || apt_install shellcheck
