# Two LSP clients that we did not write. hermes-agent is also a peer in the benchmarks.
command -v nvim >/dev/null || apt_install neovim
pip_install .cache/peers/hermes hermes-agent==0.19.0
