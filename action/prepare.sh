#!/usr/bin/env bash
# The action's first steps. `plan` names its folders and its cache, and `install` provides soakloop.
set -euo pipefail
source=$(cd "$(dirname "$0")/.." && pwd)
cache=$RUNNER_TEMP/soakloop-cache

case ${1-} in
plan)
    # The flags and the scenario decide which programs the control plane needs.
    digest=$({
        (cd "$source" && find Cargo.lock Cargo.toml harness reports -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum)
        printf '%s\n' "${FLAGS-}" "${SCENARIO-}"
    } | sha256sum)
    {
        echo "cache=$cache"
        echo "key=soakloop-${ImageOS-$(uname -s)}-$(uname -m)-${digest%% *}"
        echo "runs=$(mktemp -d "$RUNNER_TEMP/soakloop-runs.XXXXXX")"
    } >>"$GITHUB_OUTPUT"
    ;;
install)
    mkdir -p "$cache"
    ! command -v soakloop >/dev/null || exit 0
    if [ ! -x "$cache/bin/soakloop" ]; then
        version=$(sed -n 's/^rust-version = "\(.*\)"$/\1/p' "$source/Cargo.toml")
        rustup toolchain install "$version" --profile minimal
        cargo "+$version" install --locked --path "$source/harness" --root "$cache" --target-dir "$RUNNER_TEMP/soakloop-build"
    fi
    echo "$cache/bin" >>"$GITHUB_PATH"
    ;;
*)
    echo "usage: prepare.sh plan|install" >&2
    exit 2
    ;;
esac
