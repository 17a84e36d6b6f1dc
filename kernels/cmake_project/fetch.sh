# Unpacks Google Benchmark's source into the folder $1, from this machine's own apt mirror.
# It needs no root, and changes nothing outside that folder.
set -e
mirror=$(apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)' 2>/dev/null |
    awk '$3 !~ /-/ && ($4 == "main" || $4 == "universe") && !seen[$0]++')
if [ -z "$mirror" ]; then
    echo "error: no apt mirror to fetch Google Benchmark from." \
        "Set GOOGLE_BENCHMARK to a folder with its source." >&2
    exit 1
fi
mkdir -p "$1/apt/partial" "$1/parts"
cd "$1"
echo "$mirror" >sources.list
apt() {
    apt-get -qq -o Dir::Etc::SourceList="$PWD/sources.list" -o Dir::Etc::SourceParts="$PWD/parts" \
        -o Dir::State::Lists="$PWD/apt" -o Dir::Cache="$PWD/apt" -o APT::Sandbox::User= "$@"
}
apt update
apt source --download-only benchmark
tar -xf benchmark_*.orig.tar.* --strip-components=1
