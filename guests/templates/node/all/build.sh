#!/usr/bin/env bash
# Builds app.wasm from app.ts, after checking its types, or from app.js. Needs Node.js 20 or later.
# With --bindings, it only writes the world's types, for editors and type checkers.
set -euo pipefail
cd "$(dirname "$0")"
PATH=$PWD/node_modules/.bin:$PATH

if ! cmp -s package.json node_modules/.package.json; then
    npm install --include=dev --no-audit --no-fund
    cp package.json node_modules/.package.json
fi

# jco may rewrite the WIT that it is given, so it gets a copy, with WASI's own beside it.
rm -rf build
mkdir build
cp -RL wit build/wit
# The engine itself imports WASI 0.2.10, which jco has no WIT for.
for package in node_modules/@bytecodealliance/jco/lib/wit/builtin/0.2.12/*; do
    sed 's/@0\.2\.12/@0.2.10/g' "$package/package.wit" >"build/wit/deps/${package##*/}.wit"
done
jco guest-types build/wit --world-name app --out-dir build/types --quiet
[[ ${1:-} != --bindings ]] || exit 0

source=app.js
if [[ -f app.ts ]]; then
    source=app.ts
    tsc
fi
# Without this export jco would fall back on the engine's own handler, and every request would fail.
if grep -q '^ *export wasi:http/' wit/world.wit && ! grep -q incomingHandler $source; then
    echo "wit/world.wit exports an HTTP handler, so $source must export \`incomingHandler\`: take it from \`server\`." >&2
    exit 1
fi
jco componentize $source --bundle --bundle-config rolldown.config.js --wit build/wit --world-name app --out app.wasm
