#!/usr/bin/env bash
# One host's shard of a fleet. The soak user calls `check` and `run`. Root calls `state`, `stop` and
# `pack`, which never read the settings, because that user can change them.
set -euo pipefail

readonly soakloop=/usr/local/bin/soakloop
home=$(dirname "$(realpath "$0")")
readonly home journal=$home/run/journal.jsonl unit=soakloop-${home##*/}.service

declare scenario seed shard
declare -a arguments environment

load_settings() {
    local assignment
    # Rootless podman must use the same runtime folder here as in a login.
    [ ! -e "/var/lib/systemd/linger/$(id -un)" ] || export XDG_RUNTIME_DIR=/run/user/$UID
    # shellcheck source=/dev/null
    . "$home/shard.conf"
    for assignment in "${environment[@]}"; do
        export "${assignment?}"
    done
    cd "$home/scenario"
}

is_running() {
    local pid
    # An error from systemctl must not read as the end of the run.
    pid=$(systemctl show --value --property=MainPID "$unit") || exit
    [ "$pid" != 0 ]
}

# Tells whether a finding's action matches $1, and what follows matches $2. Blindness is no anomaly.
has_found() {
    grep -qsP '"event":"found","finding":\{"type":"(?!blind")\w+","action":"('"$1"')"'"${2-}" "$journal"
}

# Prints `running` or `ended`, and then `anomaly` if there has been one.
state() {
    if is_running; then echo running; else echo ended; fi
    if has_found 'freeze|abort|capture'; then echo anomaly; fi
}

# The evidence comes first: a run that is freezing ends by itself, and any other run with an anomaly
# may finish that iteration.
stop() {
    if has_found freeze; then
        return
    elif has_found 'abort|capture' '[^{]*"iteration":\d' &&
        ! grep -q '"event":"iteration_ended".*"outcome":"anomaly"' "$journal"; then
        return
    fi
    # Unlike kill, this never sends a second SIGTERM, which would cut the uninstall short.
    systemctl stop --no-block "$unit" || ! is_running
}

pack() {
    if [ ! -s "$journal" ]; then
        echo "soakloop wrote no journal:" >&2
        journalctl --unit="$unit" --lines=20 --output=cat >&2
        exit 1
    fi
    # Status 1 only says that a file changed meanwhile.
    tar --create --gzip --file="$home/run.tar.gz" --directory="$home/run" . || [ $? = 1 ]
    chmod 0644 "$home/run.tar.gz"
}

case ${1-} in
check)
    load_settings
    exec "$soakloop" check "$scenario"
    ;;
run)
    load_settings
    exec "$soakloop" run "$scenario" --out "$home/run" --seed "$seed" --shard "$shard" "${arguments[@]}"
    ;;
state) state ;;
stop)
    if is_running; then stop; fi
    state
    ;;
pack) pack ;;
*)
    echo "usage: $0 check|run|state|stop|pack" >&2
    exit 2
    ;;
esac
