#!/usr/bin/env bash
# Checks the .deb with lintian, and tests the static binary in real containers. It builds neither,
# so run packaging/build-deb.sh or tests/installs.sh first. It needs root on Debian 12.
#
#   tests/containers.sh [WORD]   the container tests whose name holds WORD, or all
set -euo pipefail
cd "$(dirname "$0")/.."
export LEAD_EXEC_STATIC=${LEAD_EXEC_STATIC:-$PWD/target/dist/lead-exec}
cache=${LEAD_EXEC_SERVERS:-${XDG_CACHE_HOME:-$HOME/.cache}/lead-exec-servers}

fail() {
    echo "$0: $1" >&2
    exit 1
}
((EUID == 0)) || fail "it needs root"
[[ -x $LEAD_EXEC_STATIC ]] || fail "$LEAD_EXEC_STATIC is missing; run packaging/build-deb.sh"
version=$("$LEAD_EXEC_STATIC" --version | cut -d' ' -f2)
deb=target/dist/lead-exec_${version}_$(dpkg --print-architecture).deb
[[ -f $deb ]] || fail "$deb is missing; run packaging/build-deb.sh"

missing=()
for package in busybox-static catatonit lintian podman runc; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
if ((${#missing[@]})); then
    apt-get update
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "${missing[@]}"
fi

# Only Docker's client is unpacked, since the package would start a service.
if [[ ! -x $cache/docker/usr/bin/docker ]]; then
    mkdir -p "$cache/docker"
    (
        cd "$cache/docker"
        apt-get update -qq
        apt-get download -qq docker.io
        dpkg-deb --fsys-tarfile docker.io_*.deb | tar -x ./usr/bin/docker
        rm docker.io_*.deb
    )
fi
PATH=$cache/docker/usr/bin:$PATH

lintian --allow-root --fail-on error,warning "$deb"
echo "ok: lintian"

# This asks the kernel and not Podman, so that a broken Podman fails the tests.
can_run_containers() {
    local cgroups=/sys/fs/cgroup
    [[ -d $cgroups/freezer ]] && cgroups+=/freezer
    unshare --mount --pid --net --uts --ipc --fork --mount-proc true &&
        [[ -w $cgroups/cgroup.procs ]]
}
if ! can_run_containers; then
    echo "$0: SKIPPED the container tests: this machine allows no new namespaces or cgroups" >&2
    exit 0
fi
# They mostly wait for leases to expire, so all run at once.
exec cargo test --locked --test containers -- --ignored --test-threads 8 "$@"
