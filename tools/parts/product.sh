pip_install .venv --editable .
