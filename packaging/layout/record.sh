#!/usr/bin/env bash
# Rewrites hot-functions.txt from real runs. Do it when the memory in the speed benchmark has grown.
# It needs valgrind and etcd: tests/with-servers.sh -- packaging/layout/record.sh
set -euo pipefail
cd "$(dirname "$0")/../.."
export LC_ALL=C
scratch=$(mktemp -d)
program=$scratch/lead-exec

cargo rustc --locked --release --bin lead-exec -- -C strip=none
cp target/release/lead-exec "$program"

port=$((10000 + RANDOM % 20000))
client=http://127.0.0.1:$port
peer=http://127.0.0.1:$((port + 1))
etcd --data-dir="$scratch/etcd" --listen-client-urls="$client" --advertise-client-urls="$client" \
    --listen-peer-urls="$peer" --initial-advertise-peer-urls="$peer" --initial-cluster="default=$peer" \
    2>/dev/null &
server=$!
trap 'kill "$server"; wait; rm -rf "$scratch"' EXIT
"$program" --endpoint "etcd://127.0.0.1:$port" --room ready --wait 20 -- true

# The warden is killed and the job's process execs, so both are recorded on the way.
trace() {
    valgrind --quiet --tool=callgrind --demangle=no --compress-strings=no \
        --dump-before='*wait_for_input*' --dump-before=execve --callgrind-out-file="$scratch/$1.trace.%p" \
        "$program" --endpoint "$2" -r X --ttl 9s "${@:3}" -- sleep 4
}

# Prints the functions that a leader and its successor use. Hashes in their names become stars.
functions_used() {
    trace "$@" --id first &
    local first=$!
    trace "$@"
    wait "$first"
    cat "$scratch/$1".trace.* | sed -n "s/^fn=\([^']*\).*/\1/p" | sort -u |
        comm -12 - <(nm --defined-only --just-symbols "$program" | sort -u) |
        sed -E 's/17h[0-9a-f]{16}E.*/17h*/; /^_R/s/Cs[0-9a-zA-Z]+_/Cs*_/g; /^_R/s/\.[0-9]+$/*/' | sort -u
}
functions_used network "etcd://127.0.0.1:$port" >"$scratch/network"
functions_used embedded "sqlite:$scratch/leases.db" >"$scratch/embedded"

{
    echo "# Written by record.sh, and read by build.rs."
    printf '\n# On etcd\n'
    comm -23 "$scratch/network" "$scratch/embedded"
    printf '\n# On both\n'
    comm -12 "$scratch/network" "$scratch/embedded"
    printf '\n# On the embedded store\n'
    comm -13 "$scratch/network" "$scratch/embedded"
} >packaging/layout/hot-functions.txt
