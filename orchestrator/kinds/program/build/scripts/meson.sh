# `meson` in a program's own build, since no variable can name a cross file.
# Usage: meson.sh MESON ARGUMENT...
meson=$1
shift
case ${1-} in
    setup) shift ;;
    compile | configure | devenv | dist | env2mfile | fmt | format | help | init | install \
        | introspect | reprotest | rewrite | runpython | subprojects | test | wrap \
        | -h | --help | -v | --version | --internal) exec "$meson" "$@" ;;
esac
exec "$meson" setup --cross-file "$ORCH_TOOLS/meson.ini" "$@"
