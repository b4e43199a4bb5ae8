# Real projects to measure on, from their registries.
pip_install .cache/corpora/httpx-venv 'httpx[cli,http2,socks,brotli,zstd]==0.28.1' trio
npm_install .cache/corpora/zod zod@4.6.7
