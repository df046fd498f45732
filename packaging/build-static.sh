#!/usr/bin/env bash
# Builds target/dist/lead-exec, which needs no library and no other file.
set -euo pipefail
cd "$(dirname "$0")/.."
target=$(rustc --print host-tuple)

# Naming the target keeps the flag away from the build's own procedural macros.
RUSTFLAGS="-C target-feature=+crt-static" cargo build --locked --release --target "$target" --target-dir target
install -D "target/$target/release/lead-exec" target/dist/lead-exec
echo target/dist/lead-exec
