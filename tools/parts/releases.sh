# Two releases each of some real projects. tools/measure/accuracy/releases.py replays their differences.
releases=.cache/corpora/releases
for each in h11==0.12.0 h11==0.16.0 httpcore==0.17.3 httpcore==1.0.9 packaging==21.3 packaging==24.2; do
    .venv/bin/python -m pip install --quiet --quiet --disable-pip-version-check --no-deps --upgrade \
        --target "$releases/$each" "$each"
done
for each in immer@9.0.21 immer@10.1.1 @tanstack/query-core@4.36.1 @tanstack/query-core@5.17.19; do
    npm_install "$releases/$each" "$each"
done
# Debian 12 has two releases of each of these crates.
mkdir -p "$releases/crates"
(
    cd "$releases/crates"
    apt-get download -qq librust-arrayvec-0.5-dev librust-arrayvec-dev \
        librust-semver-parser-0.7-dev librust-semver-parser-dev
    for each in *.deb; do dpkg-deb --extract "$each" .; done
)
