#!/usr/bin/env bash
# Builds target/dist/lead-exec_VERSION_ARCH.deb around the static binary.
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022
binary=$(packaging/build-static.sh)
version=$("$binary" --version | cut -d' ' -f2)
architecture=$(dpkg --print-architecture)
# The field must hold an address. Set DEB_MAINTAINER to a real one for a package that you publish.
maintainer=${DEB_MAINTAINER:-The lead-exec authors <nobody@lead-exec.invalid>}
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
chmod 755 "$root"

share=$root/usr/share
install -D "$binary" "$root/usr/bin/lead-exec"
install -Dm644 completions/lead-exec.bash "$share/bash-completion/completions/lead-exec"
install -Dm644 -t "$share/zsh/vendor-completions" completions/_lead-exec
install -Dm644 -t "$share/fish/vendor_completions.d" completions/lead-exec.fish
install -Dm644 -t "$share/man/man1" man/lead-exec.1
gzip -9n "$share/man/man1/lead-exec.1"
install -Dm644 LICENSE "$share/doc/lead-exec/copyright"
cp -r README.md docs examples "$share/doc/lead-exec"
gzip -9n >"$share/doc/lead-exec/changelog.gz" <<CHANGELOG
lead-exec ($version) unstable; urgency=medium

  * Package version $version. The source's Git history lists the changes.

 -- $maintainer  $(date -Ru -d "@${SOURCE_DATE_EPOCH:-$EPOCHSECONDS}")
CHANGELOG
install -Dm644 packaging/lintian-overrides "$share/lintian/overrides/lead-exec"

mkdir "$root/DEBIAN"
(cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
cat >"$root/DEBIAN/control" <<CONTROL
Package: lead-exec
Version: $version
Architecture: $architecture
Maintainer: $maintainer
Installed-Size: $(du -sk "$root" | cut -f1)
Section: admin
Priority: optional
Description: run a program only while it is the elected leader
 lead-exec campaigns for a lease, starts a job when it wins, and stops the job
 before the lease can pass to anyone else.
CONTROL

package=target/dist/lead-exec_${version}_$architecture.deb
dpkg-deb --root-owner-group --build "$root" "$package" >&2
echo "$package"
