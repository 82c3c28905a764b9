#!/bin/sh
# Two candidates take turns at the Lease, and the neighbour's pod is replaced at each handover.
turn=0
while sleep 2; do
    turn=$((turn + 1))
    now=$(date -u +%Y-%m-%dT%H:%M:%S.000000Z)
    kubectl patch lease leader --type merge \
        -p "{\"spec\": {\"holderIdentity\": \"candidate-$((turn / 5 % 2))\", \"renewTime\": \"$now\"}}"
    if [ $((turn % 5)) -eq 0 ]; then
        kubectl delete pod -l app=neighbour --wait=false
    fi
done
