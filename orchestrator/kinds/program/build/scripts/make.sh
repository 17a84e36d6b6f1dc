# `make` in a program's own build. See prepare_make in environment.py.
# Usage: make.sh MAKE ARGUMENT...
orch-before-make || exit
MAKEFLAGS="${MAKEFLAGS-} $(cat "$ORCH_TOOLS/makeflags")"
export MAKEFLAGS
exec "$@"
