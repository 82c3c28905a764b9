#!/usr/bin/env bash
# Does what the operator would when its last backup ends: lets the database, and so its CRD, go.
exec kubectl patch -f database.yaml --type merge --patch '{"metadata": {"finalizers": null}}'
