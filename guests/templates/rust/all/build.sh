#!/usr/bin/env bash
# Builds app.wasm from src. Needs Rust 1.95 or later.
set -euo pipefail
cd "$(dirname "$0")"

# Installs the wasm32-wasip2 target, if it is missing.
environment=$(sdk/wasm-target)
eval "$environment"

target=${CARGO_TARGET_DIR:-target}
cargo build --release --target wasm32-wasip2 --target-dir "$target"
cp "$target/wasm32-wasip2/release/app.wasm" app.wasm
echo "Wrote app.wasm"
