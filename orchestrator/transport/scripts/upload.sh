# Unpacks the tar archive on stdin beside a folder's files, then renames each into place.
# macOS caches signatures by inode, so an executable is never overwritten.
# Given: $folder, $stage (a name that no other upload uses).
export LC_ALL=C
unset TAR_OPTIONS
stage=$folder/$stage
trap 'cd /; rm -rf "$stage"' EXIT
trap 'exit 1' HUP PIPE TERM

# A power cut leaves a stage behind.
for old in "$folder"/.upload-*; do
    [ -d "$old" ] && find "$old" -prune -mtime +1 -exec rm -rf {} \; 2>/dev/null
done

mkdir -p "$stage/files" && cd "$stage" && tar -xf - || exit 1
# tar takes an archive that is cut between two members for a whole one.
[ -f complete ] || { echo "the archive was cut short" >&2; exit 1; }

set --
for file in files/* files/.[!.]* files/..?*; do
    [ -f "$file" ] && set -- "$@" "$file"
done
# Files are aged by the device's clock, which may be far from the controller's.
touch "$@" && mv -f "$@" "$folder/"
