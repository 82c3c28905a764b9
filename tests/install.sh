# shellcheck shell=bash
# Installers for tests/run and .ci/run, which source this from the root of the checkout.

tools=$PWD/target/tools

# Installs those of the Debian packages that are missing.
apt_install() {
    local missing=() package sudo=()
    for package; do
        [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *'ok installed'* ]] || missing+=("$package")
    done
    [ "${#missing[@]}" -gt 0 ] || return 0
    [ "$EUID" -eq 0 ] || sudo=(sudo)
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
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
import asyncio, sys
from rattler import VirtualPackage, install, solve

async def main(prefix, *specs):
    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)

asyncio.run(main(*sys.argv[1:]))
PYTHON
    echo "$*" >"$prefix/installed"
}
