# Lays out a root as Android has it, and runs adbd in it as the user `shell`.
# usage: unshare --mount --uts sh phone.sh DEBIAN_TREE FOLDER PORT
# As on a phone: mksh and toybox, no /tmp, and nothing writable but /data/local/tmp.
set -e
tree=$1 folder=$2 root=$2/mounted
mkdir -p "$root" "$folder/tmp"
chown 2000 "$folder/tmp"
mount -t tmpfs -o mode=755 phone "$root"
cd "$root"
mkdir -p usr system/bin data/local/tmp proc sys dev etc sensors
mount --bind "$tree/usr" usr
mount --bind "$folder/tmp" data/local/tmp
mount --bind "$folder/root" sensors
for each in proc sys dev; do mount --rbind "/$each" "$each"; done
ln -s usr/lib usr/lib64 .
ln -s system/bin bin
for name in $(chroot . /usr/bin/toybox); do ln -s /usr/bin/toybox "system/bin/$name"; done
# Called as sh, Debian's mksh would follow POSIX more closely than Android's does.
printf '#!/usr/bin/mksh\nexec /usr/bin/mksh "$@"\n' >system/bin/sh
chmod 755 system/bin/sh
for stand_in in "$folder"/bin/*; do
    sed 's|^root=.*|root=/sensors|' "$stand_in" >"system/bin/${stand_in##*/}"
    chmod 755 "system/bin/${stand_in##*/}"
done
echo 'shell:*:2000:2000::/:/system/bin/sh' >etc/passwd
cp "$tree/confine.so" .
mount -o remount,ro .
hostname localhost
exec chroot --userspec=2000:2000 . /usr/bin/toybox env -i PATH=/system/bin TMPDIR=/data/local/tmp \
    ORCH_SYSROOT=/sensors ADBD_PORT="$3" LD_PRELOAD=/confine.so /usr/sbin/adbd
