#!/bin/sh
# The first process of a real node's mount and PID namespaces, in the node's scratch folder. It ends
# when its input closes, and the kernel then ends every other process and mount in them.
set -eu
kubelet=$1

# The kubelet insists on setting these three, which are not namespaced.
mount --bind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys
for setting in vm/overcommit_memory kernel/panic kernel/panic_on_oops; do
    mkdir -p "sys/$(dirname "$setting")"
    cat "/proc/sys/$setting" >"sys/$setting"
    mount --bind "sys/$setting" "/proc/sys/$setting"
done
# Both programs have paths under these that no option moves.
for folder in run var/lib var/log; do
    mkdir -p "$folder"
    mount --no-mtab --bind "$folder" "/$folder"
done

containerd --config containerd.toml >containerd.log 2>&1 &
until [ -S /run/containerd/containerd.sock ]; do
    kill -0 $!
    sleep 0.1
done
for image in images/*.tar; do
    ctr --namespace k8s.io images import --snapshotter native "$image"
done
"$kubelet" --config kubelet.json --kubeconfig kubeconfig --hostname-override localhost \
    --cloud-provider external >kubelet.log 2>&1 &

read -r _ || true
kill -KILL $! || true
# Control groups would outlive the namespaces, so runc has to remove them.
containers=/run/containerd/runc/k8s.io
runc --root $containers list --quiet | xargs -r -n 1 runc --root $containers delete --force
