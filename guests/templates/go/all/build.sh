#!/usr/bin/env bash
# Builds app.wasm from the Go package here. Needs Go 1.25.5 or later, and Rust.
# With --bindings, it only writes the world's bindings, for editors and linters.
set -euo pipefail
cd "$(dirname "$0")"
# shellcheck source=guests/templates/native/all/tools.sh
. ./tools.sh
need go "Install Go 1.25.5 or later."

rm -rf build
wit_bindgen go wit --world app --out-dir build/bindings
cp -R "$wit_bindgen_home/go-runtime" build/runtime
printf 'module wit_component\n\ngo 1.25.5\n' >build/bindings/go.mod
# The bindings look for each export in a package of its own. Here they are all in one.
sed -i.orig -E 's|"wit_component/(export_[a-z0-9_]+)"|\1 "app"|' build/bindings/wit_bindings.go
[[ ${1:-} != --bindings ]] || exit 0

GOOS=wasip1 GOARCH=wasm go build -buildmode=c-shared -buildvcs=false -ldflags=-checklinkname=0 \
    -o build/module.wasm ./build/bindings
componentize build/module.wasm app.wasm --component-type wit
echo "Wrote app.wasm"
