# The real servers that every test run has. ty comes with lspfleet.
npm_install .cache/servers/node pyright@1.1.414 typescript@5.9.3 typescript-language-server@5.3
npm_install .cache/servers/typescript7 typescript@7.1.2
pip_install .venv clangd==22.1.1
rust-analyzer --version >/dev/null 2>&1 || apt_install rust-web-analyzer rust-web-src cargo-web
conda_install .cache/servers/go go-nocgo=1.26.3 gopls=0.20.0
