// Usage: echo SIZE CALLS
//
// Echoes so many bytes through an Extism plugin by the library's own C interface.
// It prints the seconds that the calls took.

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

// The wheel that holds the library has no header.
typedef struct Plugin Plugin;
Plugin *extism_plugin_new(const void *wasm, uint64_t size, const void *functions, uint64_t count, bool wasi,
                          char **error);
int32_t extism_plugin_call(Plugin *plugin, const char *function, const void *input, uint64_t size);
const void *extism_plugin_output_data(Plugin *plugin);
uint64_t extism_plugin_output_length(Plugin *plugin);

// As with Extism's Rust kit, it reads its input into its own memory and writes it out again, eight bytes at a time.
static const char PLUGIN[] =
    "(module"
    " (import \"extism:host/env\" \"input_length\" (func $length (result i64)))"
    " (import \"extism:host/env\" \"input_load_u64\" (func $load (param i64) (result i64)))"
    " (import \"extism:host/env\" \"alloc\" (func $alloc (param i64) (result i64)))"
    " (import \"extism:host/env\" \"store_u64\" (func $store (param i64 i64)))"
    " (import \"extism:host/env\" \"output_set\" (func $output (param i64 i64)))"
    " (memory 16)"
    " (func (export \"echo\") (result i32) (local $size i64) (local $out i64) (local $at i64)"
    "  (local.set $size (call $length))"
    "  (loop $in"
    "   (i64.store (i32.wrap_i64 (local.get $at)) (call $load (local.get $at)))"
    "   (br_if $in (i64.lt_u (local.tee $at (i64.add (local.get $at) (i64.const 8))) (local.get $size))))"
    "  (local.set $out (call $alloc (local.get $size)))"
    "  (local.set $at (i64.const 0))"
    "  (loop $back"
    "   (call $store (i64.add (local.get $out) (local.get $at)) (i64.load (i32.wrap_i64 (local.get $at))))"
    "   (br_if $back (i64.lt_u (local.tee $at (i64.add (local.get $at) (i64.const 8))) (local.get $size))))"
    "  (call $output (local.get $out) (local.get $size))"
    "  (i32.const 0)))";

static unsigned char input[1 << 20];

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

int main(int count, char **arguments) {
    uint64_t size = count == 3 ? strtoull(arguments[1], NULL, 10) : 0;
    if (size == 0 || size % 8 != 0 || size > sizeof input) {
        fputs("Usage: echo SIZE CALLS, where SIZE is a multiple of 8 up to 1 MiB\n", stderr);
        return 2;
    }
    for (uint64_t index = 0; index < size; index++) {
        input[index] = index % 251;
    }
    char *error = NULL;
    Plugin *plugin = extism_plugin_new(PLUGIN, sizeof PLUGIN - 1, NULL, 0, false, &error);
    if (plugin == NULL || extism_plugin_call(plugin, "echo", input, size) != 0 ||
        extism_plugin_output_length(plugin) != size || memcmp(extism_plugin_output_data(plugin), input, size) != 0) {
        fprintf(stderr, "%s\n", error == NULL ? "the plugin's answer is wrong" : error);
        return 1;
    }
    double began = now();
    for (uint64_t calls = strtoull(arguments[2], NULL, 10); calls > 0; calls--) {
        if (extism_plugin_call(plugin, "echo", input, size) != 0 || extism_plugin_output_data(plugin) == NULL) {
            return 1;
        }
    }
    printf("%f\n", now() - began);
    return 0;
}
