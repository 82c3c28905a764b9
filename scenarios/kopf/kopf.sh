#!/bin/sh
# Runs kopf from a virtual environment in the user's cache, which it makes on first use.
set -eu
version=1.45
venv="${XDG_CACHE_HOME:-$HOME/.cache}/soakloop-scenarios/kopf-$version"
if [ ! -e "$venv/complete" ]; then
    mkdir -p "$venv"
    # Several runs may get here at once.
    (
        flock 9
        [ ! -e "$venv/complete" ] || exit 0
        python3 -m venv "$venv"
        "$venv/bin/pip" install --quiet "kopf==$version.*"
        touch "$venv/complete"
    ) 9>"$venv/lock"
fi
exec "$venv/bin/kopf" "$@"
