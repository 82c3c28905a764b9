# shellcheck shell=bash
# Installers for tests/run and .ci/run, which source this from the root of the checkout.

tools=$PWD/target/tools

as_root() {
    if [ "$EUID" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

# Installs those of the Debian packages that are missing.
apt_install() {
    local missing=() package
    for package; do
        [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *'ok installed'* ]] || missing+=("$package")
    done
    [ "${#missing[@]}" -gt 0 ] || return 0
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# Unpacks Debian packages into $tools/debian. Unlike installing them, that starts no daemon.
apt_unpack() {
    local prefix=$tools/debian package
    [ "$(cat "$prefix/unpacked" 2>/dev/null)" != "$*" ] || return 0
    mkdir -p "$prefix"
    (cd "$prefix" && apt-get download -qq "$@" 2>/dev/null) || { as_root apt-get update -qq && (cd "$prefix" && apt-get download -qq "$@"); }
    for package in "$prefix"/*.deb; do
        dpkg-deb --extract "$package" "$prefix"
        rm "$package"
    done
    echo "$*" >"$prefix/unpacked"
}

# Installs packages from PyPI. Their programs go to $tools/python/bin.
pip_install() {
    [ -x "$tools/python/bin/pip" ] || python3 -m venv "$tools/python"
    "$tools/python/bin/pip" install --quiet --disable-pip-version-check "$@"
}

# conda_install FOLDER NAME==VERSION...: installs from conda-forge. The programs go to $tools/FOLDER/bin.
conda_install() {
    local prefix=$tools/$1
    shift
    [ "$(cat "$prefix/installed" 2>/dev/null)" != "$*" ] || return 0
    pip_install 'py-rattler==0.28.*'
    "$tools/python/bin/python" - "$prefix" "$@" <<'PYTHON'
import asyncio, os, sys
from rattler import VirtualPackage, install, solve

async def main(prefix, *specs):
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)

asyncio.run(main(*sys.argv[1:]))
# An ordinary exit sometimes crashes while rattler still has threads.
os._exit(0)
PYTHON
    echo "$*" >"$prefix/installed"
}
