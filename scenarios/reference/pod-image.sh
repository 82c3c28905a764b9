#!/bin/sh
# pod-image.sh ARCHIVE [FILE]...: makes the image `reference:1` from this machine's busybox and
# python3, so that nothing is pulled. Each FILE is put in /app.
set -eu
archive=$(realpath "$1")
shift

python=/usr/bin/python3
if ! busybox=$(command -v busybox) || [ ! -x $python ]; then
    echo "busybox or $python is missing; run: apt-get install busybox-static python3" >&2
    exit 1
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
umask 022
mkdir -p "$work/root/app" "$work/root/bin"
mkdir -m 1777 "$work/root/tmp"
[ $# -eq 0 ] || cp "$@" "$work/root/app"

cd "$work"
cp "$busybox" root/bin/busybox
for applet in $("$busybox" --list | grep -vx busybox); do ln -s busybox "root/bin/$applet"; done
library=$($python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')
{
    printf '%s\n' $python "$library"
    ldd $python "$library"/lib-dynload/*.so | grep -o '/[^ :]* (' | cut -d' ' -f1 | sort -u
} | tar -chP --exclude='config-*' --exclude=test --exclude=sitecustomize.py --files-from - | tar -xC root 2>/dev/null

# Python uses a compiled module only if its source keeps its time.
tar -cf layer.tar --sort=name --owner=0 --group=0 -C root .
cat >config.json <<EOF
{"os": "linux", "architecture": "$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')",
 "config": {"Env": ["PATH=/usr/bin:/bin", "PYTHONUNBUFFERED=1"], "WorkingDir": "/app"},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum layer.tar | cut -c-64)"]}}
EOF
echo '[{"Config": "config.json", "RepoTags": ["reference:1"], "Layers": ["layer.tar"]}]' >manifest.json
tar -cf "$archive" manifest.json config.json layer.tar
