#!/usr/bin/env bash
# Builds the minimal root file system that test hosts boot, unless the folder $1 exists already.
# It has this machine's release, from this machine's apt sources and through its proxy.
set -euo pipefail
image=$1

mkdir -p "$(dirname "$image")"
exec 9>"$image.lock"
flock 9
[ ! -d "$image" ] || exit 0

# shellcheck source=/dev/null
suite=$(. /etc/os-release && echo "$VERSION_CODENAME")
mapfile -t sources < <(
    # shellcheck disable=SC2016 # apt expands these fields itself.
    apt-get indextargets --no-release-info --format 'deb $(REPO_URI) $(RELEASE) $(COMPONENT)' \
        'Created-By: Packages' | awk -v suite="$suite" '$3 == suite || $3 == suite "-updates"' | sort -u
)
if [ "${#sources[@]}" -eq 0 ]; then
    echo "apt has no source for $suite" >&2
    exit 1
fi

work=$(mktemp -d "$image.XXXXXX")
trap 'rm -rf --one-file-system "$work"' EXIT
chmod 755 "$work"
(umask 077 && apt-config dump | { grep -E '^Acquire::https?::' || true; } >"$work/apt.conf")

# A test host reaches no network, so what the roles install waits in a repository on its own disk.
mkdir -p "$work/packages/partial"
# shellcheck disable=SC2016 # mmdebstrap gives these variables to its hooks.
download='APT_CONFIG=$MMDEBSTRAP_APT_CONFIG apt-get install --yes --download-only \
    -o Dir::Cache::archives="$PACKAGES" \
    ca-certificates dbus-user-session fuse-overlayfs podman procps python3-apt slirp4netns uidmap'
# The mounts that mmdebstrap makes vanish with the namespace, however it ends.
PACKAGES=$work/packages unshare --mount --propagation=private \
    mmdebstrap --mode=root --variant=apt --aptopt="$work/apt.conf" --dpkgopt=force-unsafe-io \
    --include=systemd-sysv,dbus,openssh-server,python3,sudo --customize-hook="$download" \
    "$suite" "$work/root" "${sources[@]}"

(
    cd "$work/packages"
    for package in *.deb; do
        # apt would decode the escaped colon of an epoch in a file's name.
        name=${package//%/_}
        [ "$name" = "$package" ] || mv "$package" "$name"
        dpkg-deb --field "$name"
        printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' \
            "$name" "$(stat -c %s "$name")" "$(sha256sum <"$name" | cut -d ' ' -f 1)"
    done >Packages
)
mv "$work/packages" "$work/root/srv/packages"
rm -f "$work"/root/etc/apt/{sources.list.d/*,apt.conf.d/99mmdebstrap}
echo 'deb [trusted=yes] file:/srv/packages ./' >"$work/root/etc/apt/sources.list"
: >"$work/root/etc/resolv.conf"
: >"$work/root/etc/machine-id"

# These units would act on the kernel, the disks or the consoles that a test host shares.
for unit in systemd-{binfmt,modules-load,pstore,random-seed,sysctl}.service console-getty.service \
    getty.target proc-sys-fs-binfmt_misc.automount {apt-daily,apt-daily-upgrade,e2scrub_all,fstrim}.timer \
    e2scrub_reap.service; do
    ln -sf /dev/null "$work/root/etc/systemd/system/$unit"
done
mv "$work/root" "$image"
