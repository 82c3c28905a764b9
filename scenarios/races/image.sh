#!/bin/sh
# Makes image.tar, which holds the operators that run as pods.
set -eu
cd "$(dirname "$0")"
exec ../reference/pod-image.sh image.tar ../reference/kube.py informer.py crash/*.py missed-events/*.py
