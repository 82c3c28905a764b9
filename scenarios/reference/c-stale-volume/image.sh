#!/bin/sh
# Makes the workloads' image from the host's busybox, so that nothing has to be pulled.
set -eu

busybox=$(command -v busybox) || {
    echo "busybox is missing; install it with: apt-get install busybox-static" >&2
    exit 1
}
command -v podman >/dev/null || {
    echo "podman is missing; install it with: apt-get install podman runc" >&2
    exit 1
}
tar -C "$(dirname "$busybox")" -ch busybox | podman import --quiet - localhost/soakloop-workload
