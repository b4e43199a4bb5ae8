pip_install .venv --editable '.[dev]'
