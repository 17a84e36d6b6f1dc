# Unpacks Google Benchmark's source into the folder $1. A build runs every time, so the archive is
# fetched once, from this machine's own apt mirror, and kept in the user's cache. It needs no root.
set -e
kept=${XDG_CACHE_HOME:-$HOME/.cache}/orch/google-benchmark.tar
mkdir -p "$1"
cd "$1"
if [ ! -f "$kept" ]; then
    mirror=$(apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' \
        2>/dev/null | awk '$3 !~ /-/ && ($4 == "main" || $4 == "universe") && !seen[$0]++')
    if [ -z "$mirror" ]; then
        echo "error: no apt mirror to fetch Google Benchmark from." \
            "Set GOOGLE_BENCHMARK to a folder with its source." >&2
        exit 1
    fi
    mkdir -p apt/partial parts "${kept%/*}"
    echo "$mirror" >sources.list
    apt() {
        apt-get -qq -o Dir::Etc::SourceList="$PWD/sources.list" \
            -o Dir::Etc::SourceParts="$PWD/parts" -o Dir::State::Lists="$PWD/apt" \
            -o Dir::Cache="$PWD/apt" -o APT::Sandbox::User= "$@"
    }
    apt update
    apt source --download-only benchmark
    cp benchmark_*.orig.tar.* "$kept.$$"
    mv "$kept.$$" "$kept"
fi
tar -xf "$kept" --strip-components=1
