# A launcher that edits the JSON of one entry of each series, with the sed script in `edit`.
# usage: tamper.sh ENTRY PROGRAM...
entry=$1
shift
case "$*" in
    *"--token "*".$entry."[0-9]*) [ -f edit ] && { "$@" | sed -f edit; exit; } ;;
esac
exec "$@"
