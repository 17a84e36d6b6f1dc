# Starts the conductor. Expects $workdir, $conductor, $held (the uploads that this visit needs
# and that were here already), the conductor's arguments in "$@", and its first plan on
# descriptor 3.

cd "$workdir" || exit 1

# An upload is named by its SHA-256. A file that cannot be read has no line.
unlike_their_names() {
    read -r sum summed
    for name in $held; do
        case $summed:orch-$sum in "$name:$name"*) ;; *) echo "$name" ;; esac
        [ "$summed" != "$name" ] || read -r sum summed
    done
}
if [ -n "$held" ]; then
    hash='shasum -a 256'
    ! command -v sha256sum >/dev/null 2>&1 || hash=sha256sum
    damaged=$($hash $held </dev/null 2>/dev/null | unlike_their_names)
    # The controller then sends these again.
    [ -z "$damaged" ] || { echo $damaged >&2; exit 76; }
    touch -c $held
    chmod 700 $held 2>/dev/null
fi

# Uploads that no visit has used for a week are removed; nothing else in the folder is touched.
hex='[0-9a-f][0-9a-f][0-9a-f][0-9a-f]'
upload=orch-$hex$hex$hex$hex$hex$hex$hex$hex
find . ! -name . -prune -type f \( -name "$upload" -o -name "$upload.$hex$hex$hex$hex.*" \) -mtime +7 \
    -exec rm -f {} + 2>/dev/null
# So is a program's working directory that a power cut left.
for old in .stage-*; do
    [ ! -e "$old" ] || find "$old" -prune -mtime +1 -exec chmod -R u+rwx {} \; \
        -exec rm -rf {} \; 2>/dev/null
done

# Android's shell closes a descriptor that the command does not name.
exec "./$conductor" "$@" 3<&3
