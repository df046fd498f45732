#!/usr/bin/env bash
# Installs the real servers and tools (once), then runs every test. The tests start the servers
# themselves, on loopback.
#
#   tests/with-servers.sh              all tests
#   tests/with-servers.sh etcd         those whose name holds a word
#   tests/with-servers.sh -- COMMAND   another command that needs the servers
#
# It needs Debian or a relative, and root or sudo for apt-get. The rest goes into $LEAD_EXEC_SERVERS.
set -euo pipefail
cd "$(dirname "$0")/.."
export LEAD_EXEC_SERVERS=${LEAD_EXEC_SERVERS:-${XDG_CACHE_HOME:-$HOME/.cache}/lead-exec-servers}
cache=$LEAD_EXEC_SERVERS
mkdir -p "$cache"

need() {
    command -v "$1" >/dev/null || {
        echo "$0: $1 is missing; $2" >&2
        exit 1
    }
}

need apt-get "on other systems, install the packages that this script lists by hand"
missing=()
for package in busybox-static ca-certificates curl etcd-client etcd-server fish iproute2 jq man-db \
    mariadb-client-core mariadb-server-core openssl pgbouncer postgresql redis-tools shellcheck systemd zsh; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
done
command -v npm >/dev/null || missing+=(npm)
if ((${#missing[@]})); then
    as_root=(env DEBIAN_FRONTEND=noninteractive)
    ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
    "${as_root[@]}" apt-get update
    "${as_root[@]}" apt-get install -y --no-install-recommends "${missing[@]}"
fi

[[ -x $cache/octostore/bin/octostore ]] ||
    cargo install octostore --version 0.14.4 --locked --bin octostore --root "$cache/octostore"

# Later versions need Node.js 22.
[[ -d $cache/d1/node_modules/miniflare ]] ||
    npm install --prefix "$cache/d1" --ignore-scripts --save-exact miniflare@4.20260426.0

# Unpacked, not installed, since the package would start a service.
if [[ ! -x $cache/prometheus/usr/bin/promtool ]]; then
    mkdir -p "$cache/prometheus"
    (
        cd "$cache/prometheus"
        apt-get -qq download prometheus
        dpkg-deb --fsys-tarfile prometheus_*.deb | tar -x ./usr/bin/promtool
        rm prometheus_*.deb
    )
fi

from_conda_forge() {
    local folder=$cache/$1 program=$2
    shift 2
    [[ -x $folder/bin/$program ]] && return
    need micromamba "install it, or put conda-forge's $* into $folder some other way"
    micromamba create -y -q -p "$folder" -c conda-forge "$@"
}
from_conda_forge kubernetes kube-apiserver kubernetes-server=1.34 kubernetes-client=1.34
from_conda_forge mysql mysql mysql-server=8.4 mysql-client=8.4
from_conda_forge valkey valkey-server valkey-server
from_conda_forge minio minio minio-server
if [[ $* == *bench* ]]; then
    from_conda_forge consul consul consul
    supervisor=$cache/octostore/bin/octostore-supervisor
    [[ -x $supervisor ]] ||
        install "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/octostore-0.14.4/scripts/reference-supervisor.sh "$supervisor"
fi

postgres=(/usr/lib/postgresql/*/bin)
PATH=$cache/redis/bin:$cache/prometheus/usr/bin:${postgres[-1]}:$PATH:/usr/sbin
export PATH=$cache/octostore/bin:$cache/kubernetes/bin:$cache/consul/bin:$PATH
ulimit -n "$(ulimit -Hn)"

# Debian's redis-server package is only this link and a system service.
mkdir -p "$cache/redis/bin"
[[ -x $cache/redis/bin/redis-server ]] || ln -sf /usr/bin/redis-check-rdb "$cache/redis/bin/redis-server"

# Making a data folder takes seconds, so it is done once, and each test starts from a copy.
make_data() {
    local folder=$cache/$1 scratch
    shift
    [[ -d $folder ]] && return
    scratch=$(mktemp -d "$folder.XXXXXX")
    cat >"$scratch/set-up.sql" <<'SQL'
FLUSH PRIVILEGES;
CREATE DATABASE app;
CREATE USER admin;
GRANT ALL ON *.* TO admin WITH GRANT OPTION;
SQL
    if ! "${@//SCRATCH/$scratch}" --datadir="$scratch/data" >"$scratch/log" 2>&1; then
        cat "$scratch/log" >&2
        exit 1
    fi
    mv -T "$scratch/data" "$folder"
    rm -r "$scratch"
}
make_data mysql-data "$cache/mysql/bin/mysqld" --no-defaults --initialize-insecure --user="$(id -un)" \
    --innodb-redo-log-capacity=8M --innodb-doublewrite=0 --skip-log-bin --init-file=SCRATCH/set-up.sql
make_data mariadb-data mariadb-install-db --no-defaults --auth-root-authentication-method=normal --skip-test-db \
    --skip-name-resolve --innodb-log-file-size=4M --extra-file=SCRATCH/set-up.sql

if [[ ${1:-} == -- ]]; then
    exec "${@:2}"
fi
skip=()
if ((EUID != 0)); then
    echo "$0: not root, so the tests named as_root are left out" >&2
    skip=(--skip as_root)
fi
exec cargo test --locked --no-fail-fast --lib --test cli --test internal --test release -- \
    --include-ignored "${skip[@]}" "$@"
