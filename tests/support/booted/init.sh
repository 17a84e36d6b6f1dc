#!/bin/sh
# The board's first process. If a step fails, Linux panics and qemu ends.
set -e
export PATH=/usr/sbin:/usr/bin
chmod 755 /
mkdir -p /proc /sys /dev /tmp /home /root /run/sshd
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
mount -t tmpfs tmp /tmp
mkdir /dev/pts
mount -t devpts pts /dev/pts
ln -s /proc/self/fd /dev/fd
for module in /modules/*.ko; do busybox insmod "$module"; done
# As on a Debian that systemd has started: in /tmp, another user's file refuses O_CREAT.
echo 2 >/proc/sys/fs/protected_regular

# Only /home outlasts a reboot.
blkid /dev/vda >/dev/null || mkfs.ext4 -q -m 0 /dev/vda
mount /dev/vda /home
while IFS=: read -r name _ id _ _ home _; do
    [ "$id" -lt 1000 ] || install -d -m 700 -o "$name" -g "$name" "$home"
done </etc/passwd
sync

busybox hostname board
busybox ip link set lo up
busybox ip link set eth0 up
busybox ip address add 10.0.2.15/24 dev eth0

/usr/sbin/sshd -D -e &
# The shell stays, to reap orphans.
wait
