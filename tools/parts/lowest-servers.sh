# The lowest versions that the catalog allows, each in a folder of its own. mypy gets the oldest Python too.
lowest=$PWD/.cache/servers/lowest
conda_install .cache/servers/lowest/mypy python=3.8 pip
"$lowest/mypy/bin/python" -m pip install --quiet --quiet --disable-pip-version-check mypy==1.0.0
pip_install "$lowest/ruff" ruff==0.5.3
npm_install "$lowest/pyright" pyright@1.1.380
npm_install "$lowest/typescript-language-server" typescript-language-server@4.4.0 typescript@4.9.5
# It hears of files as the newest does, and resolves imports as the lowest does.
npm_install "$lowest/typescript-5.4" typescript-language-server@5.3.0 typescript@5.4.5
npm_install "$lowest/eslint" eslint@8.0.0 vscode-langservers-extracted@4.10.0
# The first that answers pulls, and so publishes nothing.
npm_install "$lowest/pyright-pulls" pyright@1.1.397
