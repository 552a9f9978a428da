#!/bin/busybox sh
# shellcheck shell=sh
# The first process of a Linux guest that takes commands: runs each line from the console, and then prints its status.
/bin/busybox --install -s /bin
mkdir -p /proc /sys /dev /tmp
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/shm
mount -t tmpfs tmpfs /dev/shm
hostname localhost
ip link set lo up
depmod
stty -echo
status=0
while printf '\nstatus=%s\n' "$status" && read -r line; do
    (eval "$line") </dev/null
    status=$?
done
