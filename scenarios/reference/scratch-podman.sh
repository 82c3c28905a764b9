#!/bin/sh
# Usage: scratch-podman.sh FOLDER COMMAND...
# Runs a command with a podman that keeps its containers and images in FOLDER. The settings ask
# little of the host, so they also work where overlay mounts, systemd or crun do not.
set -eu

mkdir -p "$1"
folder=$(cd "$1" && pwd)
shift

export CONTAINERS_CONF="$folder/containers.conf" CONTAINERS_STORAGE_CONF="$folder/storage.conf"
cat >"$CONTAINERS_CONF" <<END
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
tmp_dir = "$folder/tmp"
[network]
network_config_dir = "$folder/networks"
END
cat >"$CONTAINERS_STORAGE_CONF" <<END
[storage]
driver = "vfs"
graphroot = "$folder/storage"
runroot = "$folder/run"
END
exec "$@"
