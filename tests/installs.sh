#!/usr/bin/env bash
# Installs the committed source in each way that we offer, and runs a job with each result.
# Run it as root: tests/with-servers.sh -- tests/installs.sh
set -euo pipefail
cd "$(dirname "$0")/.."
repository=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

runs_a_job() {
    [[ $(cd / && "$2" --endpoint "sqlite:$scratch/leases.db" --room X -- printenv LEASE_ROOM) == X ]]
    echo "ok: $1"
}

# Unoptimised, and with what the tests have built: the question is whether the source is complete.
install=(cargo install --quiet --locked --debug --target-dir "$repository/target")
"${install[@]}" --git "file://$repository" --root "$scratch/git"
runs_a_job "cargo install --git" "$scratch/git/bin/lead-exec"

cargo package --quiet --locked --no-verify --allow-dirty --target-dir "$scratch"
tar -xf "$scratch"/package/lead-exec-*.crate -C "$scratch"
"${install[@]}" --path "$scratch"/lead-exec-* --root "$scratch/crate"
runs_a_job "cargo package" "$scratch/crate/bin/lead-exec"

# Into a root of its own, so that the machine's packages stay as they are.
package=$(packaging/build-deb.sh)
mkdir "$scratch/deb"
dpkg --root="$scratch/deb" --log=/dev/null --install "$package" >/dev/null
runs_a_job "the .deb" "$scratch/deb/usr/bin/lead-exec"
man -M "$scratch/deb/usr/share/man" -w lead-exec
test -s "$scratch/deb/usr/share/bash-completion/completions/lead-exec"

(($(stat -c %s target/dist/lead-exec) <= 12 * 1024 * 1024))
LEAD_EXEC_STATIC=$repository/target/dist/lead-exec cargo test --locked --test static_binary -- --ignored
