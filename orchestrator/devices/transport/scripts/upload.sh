# Unpacks the tar archive on stdin beside a folder's files, then renames each into place.
# macOS caches signatures by inode, so an executable is never overwritten.
# Given: $folder, $stage (a name that no other upload uses), $seconds.
export LC_ALL=C
unset TAR_OPTIONS
stage=$folder/$stage
trap 'cd /; rm -rf "$stage"' EXIT
trap 'exit 1' HUP PIPE TERM

# A power cut leaves a stage behind.
for old in "$folder"/.upload-*; do
    [ -d "$old" ] && find "$old" -prune -mtime +1 -exec rm -rf {} \; 2>/dev/null
done

# A frozen link never closes stdin, so tar is ended once its files stop growing.
# The watcher ends by itself, as a signal to a shell just forked can be lost. It must end with
# tar, even if the stage stays: tar's number soon belongs to another process.
watch() {
    seen= idle=0
    while sleep 1 && kill -0 "$tar"; do
        now=$(ls -aln "$stage/files")
        [ "$now" = "$seen" ] && idle=$((idle + 1)) || idle=0
        seen=$now
        [ "$idle" -lt "$seconds" ] || { kill "$tar"; break; }
    done
}

mkdir -p "$stage/files" && cd "$stage" || exit 1
# A background command's stdin would be /dev/null.
exec 3<&0
tar -xf - <&3 &
tar=$!
(cd / && watch) </dev/null >/dev/null 2>&1 3<&- &
wait "$tar" || exit
# tar takes an archive that is cut between two members for a whole one.
[ -f complete ] || { echo "the archive was cut short" >&2; exit 1; }

set --
for file in files/* files/.[!.]* files/..?*; do
    [ -f "$file" ] && set -- "$@" "$file"
done
# Files are aged by the device's clock, which may be far from the controller's.
touch "$@" && mv -f "$@" "$folder/"
