#!/usr/bin/env bash
# Runs SCENARIO, or else loops each chart below CHARTS that differs from the commit BASE. Each run
# gets a folder in RUNS. action.yml describes the variables.
set -euo pipefail
shopt -s nullglob

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
worst=0

fail() {
    echo "error: $1" >&2
    exit 2
}

has_flag() {
    local flag name
    for flag in "${flags[@]}"; do
        for name; do [ "${flag%%=*}" != "$name" ] || return 0; done
    done
    return 1
}

# soak FOLDER ARGUMENT...: one run. An anomaly outranks any other status.
soak() {
    local out=$RUNS/$1 status=0 is_cancelled=''
    soakloop run "${@:2}" "${flags[@]}" --out "$out" &
    trap 'is_cancelled=1; kill -TERM $! 2>/dev/null || true' INT TERM
    wait $! || status=$?
    [ -z "$is_cancelled" ] || wait $! || true
    trap - INT TERM
    # A freeze would outlive the job, and its lock would block a cluster that does too.
    [ ! -e "$out/journal.jsonl" ] || soakloop stop "$out" >/dev/null || [ "$status" != 0 ] || status=3
    [ "$status" = 0 ] || [ "$worst" = 1 ] || worst=$status
    [ -z "$is_cancelled" ] || exit 130
}

# Prints the commit from which the change branched off, or nothing if there is no base.
find_base() {
    # A new branch has a base of zeros.
    [[ ${BASE-} == *[!0]* ]] || return 0
    local commit
    if ! commit=$(git rev-parse --quiet --verify --end-of-options "$BASE^{commit}"); then
        git fetch --quiet --depth=1 --end-of-options origin "$BASE" ||
            fail "the base $BASE is not in this checkout; give actions/checkout \`fetch-depth: 0\`"
        commit=$(git rev-parse FETCH_HEAD)
    fi
    # A shallow checkout has no history, but its HEAD is the pull request merged into the base.
    git merge-base "$commit" HEAD || echo "$commit"
}

# Whether another chart holds this one, and so installs it.
is_subchart() {
    local folder=$1
    while [ "$folder" != . ]; do
        folder=$(dirname -- "$folder")
        [ ! -e "$folder/Chart.yaml" ] || return 0
    done
    return 1
}

# Prints the folders that a chart depends on by file://, each on a line.
local_dependencies() {
    sed -n "s|^[ -]*repository: *[\"']\\?file://\\([^\"'[:space:]]*\\).*|\\1|p" "$1/Chart.yaml" |
        while read -r path; do realpath --canonicalize-missing --relative-to=. -- "$1/$path"; done
}

soak_chart() {
    local chart=$1 arguments=(--helm "./$1") values=("./$1"/ci/*-values.yaml) name
    has_flag --context --kubeconfig --embedded || arguments+=(--embedded)
    has_flag --on-anomaly || arguments+=(--on-anomaly capture)
    if [ -n "$base" ] && [ "${UPGRADE-true}" = true ] && git cat-file -e "$base:./$chart/Chart.yaml" 2>/dev/null; then
        if [ ! -d "$scratch/base" ]; then
            mkdir "$scratch/base"
            git archive "$base" | tar -x -C "$scratch/base"
        fi
        arguments+=(--upgrade-from "$scratch/base/$chart")
    fi
    [ "${#values[@]}" = 0 ] || arguments+=(--each-values "${values[@]}")
    name=$chart
    [ "$chart" != . ] || name=chart
    soak "$name" "${arguments[@]}"
}

xargs --no-run-if-empty printf '%s\0' <<<"${FLAGS-}" >"$scratch/flags" || fail "\`flags\` has a quote that is not closed"
mapfile -d '' flags <"$scratch/flags"
[[ ${UPGRADE-true} =~ ^(true|false)$ ]] || fail "\`upgrade\` must be true or false"

if [ -n "${SCENARIO-}" ]; then
    soak scenario "$SCENARIO"
    exit "$worst"
fi

base=$(find_base)
git ls-files -z -- "${CHARTS:-.}" >"$scratch/files"
mapfile -d '' files < <(grep -zE '(^|/)Chart\.yaml$' "$scratch/files")
[ "${#files[@]}" -gt 0 ] || fail "git knows no Chart.yaml below ${CHARTS:-.}; check out the repository, and set \`charts\` or \`scenario\`"
looped=0
for file in "${files[@]}"; do
    chart=$(dirname -- "$file")
    if is_subchart "$chart" || grep -qE "^type: *[\"']?library" "$file"; then continue; fi
    mapfile -t parts < <(local_dependencies "$chart")
    if [ -n "$base" ] && git --literal-pathspecs diff --quiet "$base" HEAD -- "$chart" "${parts[@]}"; then continue; fi
    soak_chart "$chart"
    looped=$((looped + 1))
done
[ "$looped" -gt 0 ] || echo "the change touches no chart that can be installed"
exit "$worst"
