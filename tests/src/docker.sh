#!/bin/sh
# docker.sh FOLDER COMMAND...: runs a command beside a Docker engine whose files are in FOLDER.
# This is the first process of private user, mount, network and PID namespaces, so the kernel ends
# the engine with it.
set -eu
home=$1
shift

# The engine sets some of the kernel's limits, and has paths under /run and /etc that no option moves.
mount --bind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
mount -t tmpfs none /run
mkdir -p "$home/etc" "$home/work"
mount -t overlay -o "lowerdir=/etc,upperdir=$home/etc,workdir=$home/work" none /etc
echo '{}' >"$home/daemon.json"

export DOCKER_HOST=unix:///run/docker.sock DOCKER_CONFIG="$home/client"
unset DOCKER_CONTEXT DOCKER_TLS_VERIFY
dockerd --host "$DOCKER_HOST" --config-file "$home/daemon.json" --data-root "$home/data" --group root \
    --iptables=false --ip-forward=false --bridge=none --storage-driver vfs --debug >"$home/log" 2>&1 &
until docker info >/dev/null 2>&1; do
    kill -0 $! || { cat "$home/log" >&2; exit 125; }
    sleep 0.1
done
"$@"
