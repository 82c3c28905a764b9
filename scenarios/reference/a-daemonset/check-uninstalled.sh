#!/bin/sh
# Fails if the operator left a DaemonSet or a labelled node, and if kubectl cannot tell.
set -eu
sets=$(kubectl get daemonsets --namespace runtime-system --output name)
nodes=$(kubectl get nodes --selector example.com/done --output name)
if [ -n "$sets$nodes" ]; then
    echo "the uninstall did not finish: $sets $nodes" >&2
    exit 1
fi
