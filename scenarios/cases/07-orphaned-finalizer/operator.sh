#!/usr/bin/env bash
# Lets the account go once its deletion has begun.
set -euo pipefail

kubectl wait -f account.yaml --for 'jsonpath={.metadata.deletionTimestamp}' --timeout 24h
kubectl patch -f account.yaml --type merge --patch '{"metadata": {"finalizers": null}}'
exec sleep 86400
