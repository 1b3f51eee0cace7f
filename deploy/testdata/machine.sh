#!/bin/sh
# Makes new namespaces look like a fresh machine called $1, and keeps them alive.
set -eu
etc=$SITE/$1
mkdir -p "$etc/systemd/system" "$etc/ssl"
chmod 755 "$etc"
cp /etc/ssl/openssl.cnf "$etc/ssl"
cp -a /etc/alternatives "$etc"
cp "$SITE/hosts" "$etc"
echo "hosts: files" >"$etc/nsswitch.conf"
echo "root:x:0:0::/root:/bin/sh" >"$etc/passwd"
echo "root:x:0:" >"$etc/group"
mount --bind "$etc" /etc
mount -t tmpfs -o mode=755 none /var/lib
mount -t tmpfs -o mode=755 none /usr/local/bin
hostname "$1"
ip link set lo up
touch "$SITE/$1.up"
exec sleep infinity
