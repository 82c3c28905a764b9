#!/usr/bin/env bash
# Boots systemd on a throwaway layer over the image $1, as the host named $2, until standard input
# closes. It starts in a scratch folder with `authorized_keys`, and writes systemd's pid to `pid`.
set -euo pipefail
image=$1
name=$2

supervise() {
    local hierarchy cgroup
    hierarchy=$(findmnt --noheadings --first-only --types cgroup2 --output TARGET) || {
        echo "a test host needs a mounted cgroup2 hierarchy" >&2
        exit 1
    }
    cgroup=$(mktemp -d "$hierarchy$(sed -n 's/^0:://p' /proc/self/cgroup)/soak-host.XXXXXX")
    chmod 755 "$cgroup"
    (
        echo "$BASHPID" >"$cgroup/cgroup.procs"
        exec unshare --mount --propagation=private --net --uts --ipc --cgroup --pid --kill-child \
            bash "$0" "$image" "$name" inside
    ) </dev/null &
    read -r _ || true
    # The kernel ends every process of a pid namespace with its first one.
    kill -KILL $! 2>/dev/null || true
    wait || true
    while grep -q 'populated 1' "$cgroup/cgroup.events"; do sleep 0.05; done
    find "$cgroup" -depth -type d -delete
}

mount_kernel_views() {
    mount -t proc proc proc
    mount --bind -o ro proc/sys proc/sys
    # The inotify limits belong to the whole machine, so the host gets plain files in their place.
    for setting in max_user_instances=128 max_user_watches=8192 max_queued_events=16384; do
        echo "${setting#*=}" >"../${setting%=*}"
        mount --bind "../${setting%=*}" "proc/sys/fs/inotify/${setting%=*}"
    done
    mount -t sysfs -o ro sysfs sys
    mount -t cgroup2 cgroup2 sys/fs/cgroup
}

mount_devices() {
    mount -t tmpfs -o mode=755 tmpfs dev
    for device in null zero full random urandom tty; do
        touch "dev/$device"
        mount --bind "/dev/$device" "dev/$device"
    done
    mkdir dev/pts
    mount -t devpts -o newinstance,ptmxmode=0666,mode=620,gid=5 devpts dev/pts
    ln -s pts/ptmx dev/ptmx
}

boot() {
    local pid
    # /proc is still the machine's, so this is the pid as the tests see it.
    read -r pid _ </proc/self/stat
    umask 022
    mkdir layer
    mount -t tmpfs tmpfs layer
    mkdir layer/{upper,work,root}
    mount -t overlay -o "lowerdir=$image,upperdir=layer/upper,workdir=layer/work" overlay layer/root
    install -D -m 600 authorized_keys layer/root/root/.ssh/authorized_keys
    echo "$pid" >pid
    cd layer/root
    echo "$name" >etc/hostname
    echo "127.0.0.1 localhost $name" >etc/hosts
    mount_kernel_views
    mount_devices
    pivot_root . mnt
    hash -r
    umount --lazy /mnt
    exec env -i container=soakloop-tests setpriv \
        --bounding-set=-sys_module,-sys_time,-sys_rawio,-mknod,-syslog,-audit_control,-audit_read \
        /sbin/init
}

if [ "${3-}" = inside ]; then boot; else supervise; fi
