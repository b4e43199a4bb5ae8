# Real projects to measure on, from their registries.
pip_install .cache/corpora/httpx-venv 'httpx[cli,http2,socks,brotli,zstd]==0.28.1' trio==0.35.0
npm_install .cache/corpora/zod zod@4.6.7
npm_install .cache/corpora/tanstack @tanstack/query-core@5.108.4 @tanstack/query-persist-client-core@5.108.4 \
    @tanstack/query-async-storage-persister@5.108.4
pip_install .cache/corpora/django-venv django==5.2.20
npm_install .cache/corpora/viem viem@2.58.13
pip_install .cache/corpora/litestar-venv 'litestar[full]==2.18.0'
