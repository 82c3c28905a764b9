#!/bin/sh
# Makes the machines' image from a static busybox, so that nothing is pulled.
set -eu

if ! command -v podman >/dev/null || ! busybox=$(command -v busybox); then
    echo "podman or busybox is missing; run: apt-get install podman runc busybox-static" >&2
    exit 1
fi
tar -C "$(dirname "$busybox")" -chf - busybox | podman import --quiet - localhost/soakloop-machine
