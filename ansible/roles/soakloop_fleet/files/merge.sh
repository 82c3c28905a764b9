#!/usr/bin/env bash
# Merges a fleet's runs in the current folder. Usage: merge.sh SOAKLOOP SHARD...
# Each SHARD is a folder named shard-I-HOST, or missing-shard-I-HOST if the run was not fetched.
set -euo pipefail
soakloop=$1
shift

start=''
for shard; do
    [[ $shard == missing-* ]] || start=$(head -n 1 "$shard/journal.jsonl")
done
if [ -z "$start" ]; then
    echo "no shard was fetched" >&2
    exit 1
fi

# A missing shard is merged as a run that began and never ended. That leaves the whole without a
# verdict, so that no report can read as clean.
index=0
for shard; do
    index=$((index + 1))
    [[ $shard == missing-* ]] || continue
    mkdir -p "$shard"
    sed -E -e "s|\"run\":\"[^\"]*\"|\"run\":\"missing-shard-$index\"|" \
        -e "s|\"seed\":[0-9]+|\"seed\":0|" \
        -e "s|\"shard\":\"[^\"]*\"|\"shard\":\"$index/$#\"|" <<<"$start" >"$shard/journal.jsonl"
done

"$soakloop" report "$@" --format text --output report.txt
"$soakloop" report "$@" --format html --output report.html
"$soakloop" report "$@" --format junit --output junit.xml
"$soakloop" report "$@" --format json --output result.json
