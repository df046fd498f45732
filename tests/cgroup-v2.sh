#!/usr/bin/env bash
# Runs the tests of memory, CPU quota, process limit and freezing on version 2 of cgroups, in an
# emulated machine with no network. There they also have the right to lower an OOM score.
#
#   tests/cgroup-v2.sh [ROUNDS]   every such test, once or ROUNDS times
#
# It needs Debian on x86-64, and root or sudo for apt-get. The rest goes into $LEAD_EXEC_SERVERS.
set -euo pipefail
cd "$(dirname "$0")/.."
rounds=${1:-1}
qemu=${LEAD_EXEC_SERVERS:-${XDG_CACHE_HOME:-$HOME/.cache}/lead-exec-servers}/qemu
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
root=$scratch/root

depends_on() {
    apt-cache depends --important "$1" | awk -v prefix="^$2" '$2 ~ prefix { print $2 }'
}

# QEMU and the kernel are unpacked, not installed, since their packages would replace the host's.
install_qemu() {
    local as_root=(env DEBIAN_FRONTEND=noninteractive) libraries package
    ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
    "${as_root[@]}" apt-get update -qq
    mapfile -t libraries < <(depends_on qemu-system-x86 lib)
    "${as_root[@]}" apt-get install -qq --no-upgrade --no-install-recommends cpio jq "${libraries[@]}"
    (
        cd "$scratch"
        apt-get download -qq qemu-system-x86 qemu-system-common qemu-system-data seabios \
            "$(depends_on linux-image-cloud-amd64 linux-image)"
    )
    mkdir -p "$qemu"
    for package in "$scratch"/*.deb; do
        dpkg-deb -x "$package" "$qemu"
    done
    mv "$qemu"/boot/vmlinuz-* "$qemu/kernel"
}

# Copies programs and their libraries into the guest, under the same paths.
add_programs() {
    { printf '%s\n' "$@" && ldd "$@" | grep -oP '\s\K/\S+'; } | sort -u |
        xargs -d '\n' cp --parents --dereference -t "$root"
}

built() {
    jq -r --arg name "$1" 'select(.target.name == $name) | .executable // empty' "$scratch/build.json"
}

[[ -f $qemu/kernel ]] || install_qemu
cargo test --locked --no-run --test cli --test cgroup_v2 --message-format json-render-diagnostics >"$scratch/build.json"

mkdir -p "$root"/{dev,proc,sys,tmp,usr/{bin,lib,lib64}}
ln -s usr/{bin,lib,lib64} "$root"
add_programs /usr/bin/{bash,cat,choom,head,mkdir,mount,seq,setpriv,setsid,sh,sleep,timeout,touch,true}
add_programs "$(built lead-exec)" "$(built cli)" "$(built cgroup_v2)"
cat >"$root/init" <<INIT
#!/bin/bash -e
export PATH=/usr/bin RUST_TEST_THREADS=1
mount -t proc none /proc
mount -t sysfs none /sys
mount -t cgroup2 none /sys/fs/cgroup
mount -t devtmpfs none /dev
mkdir /dev/shm
mount -t tmpfs none /dev/shm
echo +cpu +memory +pids >/sys/fs/cgroup/cgroup.subtree_control
for _ in \$(seq $rounds); do
    "$(built cli)" --include-ignored containment::cgroups:: oom_score
    "$(built cgroup_v2)" --ignored
done
echo "all passed"
INIT
chmod +x "$root/init"
(cd "$root" && find . | cpio --quiet -o -H newc) >"$scratch/initrd"

# With -icount the guest's clock counts instructions, so a busy host cannot make it miss a deadline.
# When init exits the kernel panics, which ends QEMU.
QEMU_MODULE_DIR=$qemu/usr/lib/x86_64-linux-gnu/qemu timeout --foreground $((rounds * 20))m \
    "$qemu/usr/bin/qemu-system-x86_64" -L "$qemu/usr/share/qemu" -L "$qemu/usr/share/seabios" \
    -accel tcg -icount shift=0,sleep=off -smp 1 -m 768 \
    -nodefaults -nic none -display none -serial stdio -no-reboot \
    -kernel "$qemu/kernel" -initrd "$scratch/initrd" \
    -append 'console=ttyS0 loglevel=0 panic=-1 cgroup_no_v1=all mitigations=off' </dev/null |
    tee "$scratch/log"
grep -q '^all passed' "$scratch/log" && ! grep -q '^running 0 tests' "$scratch/log"
