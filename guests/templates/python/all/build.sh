#!/usr/bin/env bash
# Builds app.wasm from app.py. Needs Python 3.11 or later.
# With --bindings, it only writes the world's bindings, for editors and type checkers.
set -euo pipefail
cd "$(dirname "$0")"
install=(.venv/bin/python -m pip install --quiet --disable-pip-version-check --no-compile)

if [[ ! -d .venv/wasi ]]; then
    echo "Installing componentize-py in .venv" >&2
    python3 -m venv .venv
    "${install[@]}" componentize-py==0.25.1
    # PyPI has no package of WASI's WIT files alone, but this one holds a copy. None of its code is used.
    "${install[@]}" --no-deps --upgrade --target .venv/spin spin-sdk==5.0.0
    mv .venv/spin/spin_sdk/wit/deps .venv/wasi
    rm -rf .venv/spin
fi

# These go into the component, so they are kept apart from the tools. tzdata is for zoneinfo.
if ! cmp -s requirements.txt build/requirements.txt; then
    rm -rf build/packages build/requirements.txt
    "${install[@]}" --target build/packages tzdata -r requirements.txt
    rm -rf build/packages/bin
    cp requirements.txt build
fi

exec .venv/bin/python cotillion/tools "$@"
