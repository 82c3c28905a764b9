#!/usr/bin/env bash
# The nightly soak. `start` deals with earlier nights and then becomes soakloop, `metrics` exports
# the latest run, and `check` validates the scenario.
set -euo pipefail
shopt -s nullglob

readonly soakloop=/usr/local/bin/soakloop
# Only a folder with such a name is a night's run. The job leaves all others alone.
readonly night='[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]T[0-9][0-9][0-9][0-9][0-9][0-9]Z'
# These statuses fail the unit, so that a night without a run never looks like a clean one.
readonly skipped=75 trouble=3

declare scenario_dir scenario on_freeze freeze_days cleanup runs_dir keep_runs known_run metrics_file
declare -a arguments environment
# shellcheck source=/dev/null
. /etc/soakloop/nightly.conf
for assignment in "${environment[@]}"; do
    export "${assignment?}"
done
cd "$scenario_dir"

give_up() {
    echo "$1; no run tonight" >&2
    exit "$trouble"
}

# Prints the id, the standing and the folder of each night's run that still holds something.
holding_runs() {
    local line first second id='' standing=''
    "$soakloop" status | while IFS= read -r line; do
        read -r first second _ <<<"$line"
        if [[ $line != ' '* ]]; then
            id=$first standing=$second
        elif [[ $first == run && $second == "$runs_dir"/$night ]]; then
            echo "$id $standing $second"
        fi
    done
}

# The age is rounded, because a run freezes some hours after the time at which the timer fires.
days_since_last_event() {
    echo $((($(date +%s) - $(stat -c %Y "$1/journal.jsonl") + 43200) / 86400))
}

stop_run() {
    local id=$1 run=$2 reason=$3
    # The mark outlives this night, so a cleanup that fails is tried again.
    touch "$runs_dir/.needs-cleanup"
    "$soakloop" stop "$id" </dev/null || give_up "could not stop $run"
    echo "stopped $run: $reason"
}

# Returns non-zero if the run stays and tonight must be skipped.
settle_run() {
    local id=$1 standing=$2 run=$3 days
    if [ "$standing" = running ]; then
        echo "kept $run: it is still running"
        return 1
    elif [[ $standing != frozen && $standing != thawed ]]; then
        stop_run "$id" "$run" "it was $standing and still owned processes"
    elif [ "$on_freeze" = stop ]; then
        stop_run "$id" "$run" "it was $standing, and the policy is stop"
    elif [ ! -e "$run/journal.jsonl" ]; then
        stop_run "$id" "$run" "it was $standing, and its journal is gone"
    elif days=$(days_since_last_event "$run") && [ "$days" -gt "$freeze_days" ]; then
        stop_run "$id" "$run" "it was $standing for $days days, and the limit is $freeze_days"
    else
        echo "kept $run: it is $standing, on day $days of $freeze_days; end it with: soakloop stop $run"
        return 1
    fi
}

settle_earlier_nights() {
    local holding id standing run kept=false
    holding=$(holding_runs) || give_up "could not list the runs that hold something"
    if [ -z "$holding" ]; then
        echo "no earlier night holds anything"
        return
    fi
    while read -r id standing run; do
        settle_run "$id" "$standing" "$run" || kept=true
    done <<<"$holding"
    if "$kept"; then
        touch "$runs_dir/.needs-cleanup"
        echo "skipping tonight's run"
        exit "$skipped"
    fi
}

# `soakloop stop` uninstalls nothing, and what a freeze left would become tonight's baseline.
clean_up() {
    local mark=$runs_dir/.needs-cleanup
    # A freeze that somebody stopped by hand has left no mark, but its journal tells of it.
    if [ -n "$cleanup" ] &&
        { [ -e "$mark" ] || grep -qs '"event":"frozen"' "$runs_dir/latest/journal.jsonl"; }; then
        echo "running the cleanup command"
        bash -c "$cleanup" || give_up "the cleanup command failed"
    fi
    rm -f "$mark"
}

delete_old_runs() {
    local runs run
    # shellcheck disable=SC2206 # The pattern is meant to match files.
    runs=("$runs_dir"/$night)
    [ "${#runs[@]}" -gt "$keep_runs" ] || return 0
    for run in "${runs[@]:0:${#runs[@]}-keep_runs}"; do
        if [[ $run -ef $known_run ]]; then
            echo "not deleting $run: it is the known run"
        elif [ -e "$run/journal.jsonl" ] && ! "$soakloop" stop "$run" >/dev/null; then
            echo "not deleting $run: soakloop stop failed" >&2
        elif rm -rf --one-file-system "$run"; then
            echo "deleted $run"
        else
            echo "could not delete all of $run" >&2
        fi
    done
}

start() {
    local run
    settle_earlier_nights
    clean_up
    delete_old_runs
    # Two starts within one second would get the same name.
    while run=$runs_dir/$(date -u +%Y-%m-%dT%H%M%SZ) && [ -e "$run" ]; do sleep 1; done
    mkdir "$run"
    ln -sfn "${run##*/}" "$runs_dir/latest"
    [ -z "$known_run" ] || arguments+=(--known "$known_run")
    echo "starting $run"
    # As the unit's main process, soakloop gets its signals and decides its result.
    exec "$soakloop" run "$scenario" --out "$run" "${arguments[@]}"
}

metrics() {
    [ -n "$metrics_file" ] || return 0
    if ! "$soakloop" report "$runs_dir/latest" --format prometheus --output "$metrics_file"; then
        # The old file would pass off an earlier night's verdict as tonight's.
        rm -f "$metrics_file"
        echo "could not write $metrics_file" >&2
        exit "$trouble"
    fi
}

case ${1-} in
start) start ;;
metrics) metrics ;;
check) exec "$soakloop" check "$scenario" ;;
*)
    echo "usage: $0 start|metrics|check" >&2
    exit 2
    ;;
esac
