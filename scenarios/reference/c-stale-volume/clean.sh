#!/bin/sh
# Removes all that the agent and image.sh have made, and nothing else.
set -eu

podman ps --all --quiet --filter label=soakloop.example/instance | xargs -r podman rm --force --time=0
podman volume ls --quiet --filter label=soakloop.example/manifest | xargs -r podman volume rm
podman rmi localhost/soakloop-workload
