# `make` in a program's own build. See makefiles.py.
# Usage: make.sh MAKE ARGUMENT...
ours=$(orch-before-make "$@") || exit
MAKEFLAGS="${MAKEFLAGS-} $ours"
export MAKEFLAGS
exec "$@"
