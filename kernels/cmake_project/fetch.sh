# Unpacks Google Benchmark's source into the folder $1. A build runs every time, so the archive is
# fetched once and kept in the user's cache. It needs no root.
set -e
kept=${XDG_CACHE_HOME:-$HOME/.cache}/orch/google-benchmark.tar

apt() {
    apt-get -qq -o Dir::Etc::SourceList="$PWD/sources.list" \
        -o Dir::Etc::SourceParts="$PWD/parts" -o Dir::State::Lists="$PWD/apt" \
        -o Dir::Cache="$PWD/apt" -o APT::Sandbox::User= "$@"
}

# A lab that reaches nothing else still reaches its apt mirror.
from_apt() {
    apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' 2>/dev/null |
        awk '$3 !~ /-/ && ($4 == "main" || $4 == "universe") && !seen[$0]++' >sources.list
    [ -s sources.list ] && mkdir -p apt/partial parts && apt update &&
        apt source --download-only benchmark && cp benchmark_*.orig.tar.* "$1"
}

from_git() {
    GIT_TERMINAL_PROMPT=0 git clone --quiet --bare --depth 1 --branch v1.9.4 \
        https://github.com/google/benchmark clone &&
        git --git-dir=clone archive --format=tar --prefix=benchmark/ HEAD >"$1"
}

mkdir -p "$1" "${kept%/*}"
cd "$1"
if [ ! -f "$kept" ]; then
    if ! from_apt "$kept.$$" && ! from_git "$kept.$$"; then
        echo "error: neither apt nor git could fetch Google Benchmark." \
            "Set GOOGLE_BENCHMARK to a folder with its source." >&2
        exit 1
    fi
    mv "$kept.$$" "$kept"
fi
tar -xf "$kept" --strip-components=1
