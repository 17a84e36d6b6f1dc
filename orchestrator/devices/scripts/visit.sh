# Starts the conductor. Expects $workdir, $conductor, $used (the uploads that this visit needs),
# the conductor's arguments in "$@", and its first plan on descriptor 3.

cd "$workdir" || exit 1

# Uploads that no visit has used for a week are removed; nothing else in the folder is touched.
touch -c $used
hex='[0-9a-f][0-9a-f][0-9a-f][0-9a-f]'
upload=orch-$hex$hex$hex$hex$hex$hex$hex$hex
find . ! -name . -prune -type f \( -name "$upload" -o -name "$upload.$hex$hex$hex$hex.*" \) -mtime +7 \
    -exec rm -f {} + 2>/dev/null

# A Mac would fall asleep under a long run. After `exec`, $$ is the conductor.
if command -v caffeinate >/dev/null 2>&1; then
    caffeinate -i -w $$ </dev/null >/dev/null 2>&1 3<&- &
fi

exec "./$conductor" "$@"
