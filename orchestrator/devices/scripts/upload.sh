# Unpacks the tar archive on stdin beside a folder's files, then renames each into place.
# macOS caches signatures by inode, so an executable is never overwritten.
# Given: $folder, $stage (a name that no other upload uses), $bytes, $seconds.
stage=$folder/$stage
trap 'cd /; rm -rf "$stage"' EXIT
trap 'exit 1' HUP PIPE
trap 'exit 143' TERM

# A power cut leaves a stage behind.
for old in "$folder"/.upload-*; do
    [ -e "$old" ] && find "$old" -prune -mtime +1 -exec rm -rf {} \; 2>/dev/null
done

# A frozen link never closes stdin, so the upload is ended once its files stop growing.
watch() {
    seen= idle=0
    while sleep 1; do
        now=$(ls -aln "$stage/files")
        [ "$now" = "$seen" ] && idle=$((idle + 1)) || idle=0
        seen=$now
        [ "$idle" -lt "$seconds" ] || kill -TERM 0
    done
}

LC_ALL=C mkdir -p "$stage/files" && cd "$stage" || exit 1
(cd / && watch) </dev/null >/dev/null 2>&1 &
# Most tars read on to the end of their input, so `head` gives it one.
head -c "$bytes" | LC_ALL=C TAR_OPTIONS= tar -xf -
ending=$?
# Any other signal to a shell just forked can be lost.
{ kill -KILL $!; wait $!; } 2>/dev/null
[ "$ending" = 0 ] || exit "$ending"
# tar takes an archive that is cut between two members for a whole one.
[ -f complete ] || { echo "the archive was cut short" >&2; exit 1; }

set --
for file in files/* files/.[!.]* files/..?*; do
    [ -f "$file" ] && set -- "$@" "$file"
done
# Files are aged by the device's clock, which may be far from the controller's.
touch "$@" && LC_ALL=C mv -f "$@" "$folder/" || exit
cd "$folder" && rm -rf "$stage"
trap - EXIT HUP PIPE TERM
echo uploaded
