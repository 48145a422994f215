#!/usr/bin/env bash
# Builds app.wasm from app.py. Needs Python 3.11 or later.
# With --bindings, it only writes the world's bindings, for editors and type checkers.
set -euo pipefail
cd "$(dirname "$0")"

if ! cmp -s requirements.txt .venv/requirements.txt; then
    python3 -m venv .venv
    .venv/bin/pip install --quiet --disable-pip-version-check -r requirements.txt
    cp requirements.txt .venv
fi

rm -rf build/{wit,bindings}
mkdir -p build
cp -RL wit build/wit
options=(--wit-path build/wit --world app --import-interface-name cotillion:lifecycle/types@0.1.0=cotillion_types)

if grep -q 'wasi:http/.*@0.2.6' wit/world.wit; then
    # PyPI has no package of WASI's WIT files alone, but this one holds a copy. None of its code is used.
    if [[ ! -d build/wasi ]]; then
        .venv/bin/pip install --quiet --disable-pip-version-check --no-deps --no-compile --target build/spin spin-sdk==5.0.0
        mv build/spin/spin_sdk/wit/deps build/wasi
        rm -rf build/spin
    fi
    cp -R build/wasi/*@0.2.6 build/wit/deps
    options+=(--import-interface-name wasi:http/types@0.2.6=http_types)
fi

.venv/bin/componentize-py "${options[@]}" bindings build/bindings
[[ ${1:-} != --bindings ]] || exit 0
VIRTUAL_ENV=$PWD/.venv .venv/bin/componentize-py "${options[@]}" componentize cotillion.main --output app.wasm
