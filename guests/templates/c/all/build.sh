#!/usr/bin/env bash
# Builds app.wasm from the C files here. Needs Rust, and either Python or wasi-sdk at $WASI_SDK_PATH.
# With --bindings, it only writes the world's bindings, for editors and linters.
set -euo pipefail
cd "$(dirname "$0")"
# shellcheck source=guests/templates/native/all/tools.sh
. ./tools.sh

wit_bindgen c wit --world app --out-dir build
[[ ${1:-} != --bindings ]] || exit 0

options=(-mexec-model=reactor -O2 -Wall -Ibuild ./*.c build/app.c build/app_component_type.o)

if [[ -n ${WASI_SDK_PATH:-} ]]; then
    "$WASI_SDK_PATH/bin/clang" --target=wasm32-wasip2 "${options[@]}" -o app.wasm
else
    zig cc -target wasm32-wasi "${options[@]}" -o build/module.wasm
    componentize build/module.wasm app.wasm
fi
echo "Wrote app.wasm"
