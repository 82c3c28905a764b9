#!/usr/bin/env bash
# Becomes the leader and stays it until it is stopped.
set -euo pipefail

if ! kubectl create --field-manager manager -f lease.yaml; then
    echo "waiting for the last leader's Lease to run out"
    sleep 15
    kubectl replace --field-manager manager -f lease.yaml
fi
if [ "$FIXED" = 1 ]; then
    trap 'kubectl delete --wait=false -f lease.yaml; exit' TERM
fi
sleep 86400 &
echo "leading"
wait
