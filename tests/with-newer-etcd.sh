#!/usr/bin/env bash
# Runs a command with the etcd of Debian 13 (3.5) first on its path, as Debian 12 has only 3.4:
#
#   tests/with-servers.sh -- tests/with-newer-etcd.sh cargo test --test cli -- --include-ignored etcd
#
# The packages come from this machine's Debian mirror, and are unpacked (once) beside the other servers.
set -euo pipefail
folder=${LEAD_EXEC_SERVERS:?run this through tests/with-servers.sh}/etcd-trixie

fetch() (
    work=$(mktemp -d "$folder.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    cd "$work"
    mkdir -p lists/partial cache/archives/partial
    # shellcheck disable=SC2016 # apt fills it in.
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    : "${mirror:=http://deb.debian.org/debian}"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >sources.list
    apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=/dev/null
        -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache" -o "APT::Sandbox::User=$(id -un)")
    "${apt[@]}" update
    "${apt[@]}" download etcd-server etcd-client
    for package in *.deb; do
        dpkg -x "$package" unpacked
    done
    mv -T unpacked "$folder"
)

[[ -x $folder/usr/bin/etcd ]] || fetch
export PATH=$folder/usr/bin:$PATH
etcd --version | sed -n 1p
exec "$@"
