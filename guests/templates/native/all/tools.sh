#!/usr/bin/env bash
# The pinned tools that build.sh uses. Each is installed on first use, once for all projects.

tools=${XDG_CACHE_HOME:-$HOME/.cache}/cotillion-host-tools
# The last release whose crate holds the Go runtime package.
wit_bindgen_version=0.51.0
wit_bindgen_home=$tools/wit-bindgen-$wit_bindgen_version
zig_version=0.16.0

# need PROGRAM ADVICE
need() {
    command -v "$1" >/dev/null && return
    echo "This build needs $1, which is not on PATH. $2" >&2
    exit 1
}

wit_bindgen() {
    if [[ ! -d $wit_bindgen_home/go-runtime ]]; then
        need cargo "Install Rust, which provides the bindings generator and the component linker."
        echo "Installing wit-bindgen in $wit_bindgen_home, which takes a minute." >&2
        cargo install --quiet wit-bindgen-cli --version $wit_bindgen_version --locked --root "$wit_bindgen_home" \
            --no-default-features --features c,go --debug --config profile.dev.debug=false
        local crates=("${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/wit-bindgen-go-"$wit_bindgen_version")
        cp -R "${crates[0]}/src/package" "$wit_bindgen_home/go-runtime"
    fi
    "$wit_bindgen_home/bin/wit-bindgen" "$@"
}

# Zig's C compiler is clang with a WASI libc, and PyPI has it for every platform.
zig() {
    local home=$tools/zig-$zig_version
    if [[ ! -d $home ]]; then
        need python3 "Install Python, whose pip fetches the C compiler, or set WASI_SDK_PATH."
        echo "Installing Zig's C compiler in $home." >&2
        PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --disable-pip-version-check --no-compile \
            --target "$home" ziglang==$zig_version
    fi
    "$home/ziglang/zig" "$@"
}

# componentize MODULE OUTPUT [OPTION...]: wraps a WASI preview 1 module as a component.
#
# Rust's wasm-component-ld links and then wraps. The module is linked already, so this script
# stands in for the linker.
componentize() {
    need rustc "Install Rust, which provides the component linker."
    LINKED_MODULE=$1 "$(rustc --print target-libdir)/../bin/wasm-component-ld" \
        --wasm-ld-path "$PWD/tools.sh" --wasi-adapter reactor --output "$2" "${@:3}"
}

if [[ ${BASH_SOURCE[0]} == "$0" ]]; then
    while [[ $1 != -o ]]; do shift || exit; done
    cp "$LINKED_MODULE" "$2"
fi
