#!/usr/bin/env bash
# Builds app.wasm from app.ts, after checking its types, or from app.js. Needs Node.js 20 or later.
# With --bindings, it only writes the world's types, for editors and type checkers.
set -euo pipefail
cd "$(dirname "$0")"

if ! cmp -s package.json node_modules/.package.json; then
    npm install --include=dev --no-audit --no-fund --loglevel=error
    cp package.json node_modules/.package.json
fi

exec node cotillion/tools/build.js "$@"
