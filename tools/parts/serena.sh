# A peer in the benchmarks. They point it at the servers in .cache/servers, so it downloads none.
pip_install .cache/peers/serena serena-agent==2.1.0
