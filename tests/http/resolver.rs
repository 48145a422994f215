//! A resolver to preload into the host. It notes each name in `looked-up`, and answers 127.0.0.1.
//!
//! `grants` compiles this file alone as a shared library. It is a module here only to be linted.

#![allow(unsafe_code, reason = "it stands in for a function of the C library")]
#![cfg_attr(test, allow(dead_code, reason = "only the shared library uses it"))]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fs::File;
use std::io::Write;

type GetAddrInfo = unsafe extern "C" fn(*const c_char, *const c_char, *const c_void, *mut c_void) -> c_int;

const RTLD_NEXT: isize = -1;

unsafe extern "C" {
    fn dlsym(handle: isize, symbol: *const c_char) -> Option<GetAddrInfo>;
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn getaddrinfo(
    name: *const c_char,
    service: *const c_char,
    hints: *const c_void,
    result: *mut c_void,
) -> c_int {
    // SAFETY: Rust's standard library always passes a name, and the other pointers are passed on as they came.
    unsafe {
        let line = [CStr::from_ptr(name).to_bytes(), b"\n"].concat();
        File::options().create(true).append(true).open("looked-up").unwrap().write_all(&line).unwrap();
        dlsym(RTLD_NEXT, c"getaddrinfo".as_ptr()).unwrap()(c"127.0.0.1".as_ptr(), service, hints, result)
    }
}
