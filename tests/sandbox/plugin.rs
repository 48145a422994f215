//! A system of one component, named `plugin`.

use std::net::{TcpListener, TcpStream};

use cotillion_test_support::{Host, PATIENCE, Project, eventually, project};

/// A scripted guest with these keys, which runs what [`Host::script`] sends it.
pub fn plugin(keys: &str) -> Project {
    project!("[components.plugin]\nwasm = 'scripted.wasm'\nlisten = '127.0.0.1:0'\n{keys}")
}

/// A command with these keys, which runs one script of `raw-wasi.wasm` and logs `output: …`.
pub fn raw(script: &str, keys: &str) -> Project {
    project!("[components.plugin]\nwasm = 'raw-wasi.wasm'\nargs = ['{script}']\n{keys}")
}

/// The error of a script that must fail without harm to the guest.
#[track_caller]
pub fn refused(host: &Host, script: &str) -> String {
    let outcome = host.script("plugin", &format!("try {script}"));
    assert!(outcome.starts_with("error: "), "`{script}` gave {outcome:?}");
    outcome
}

/// Waits for the denial that says how to allow `pattern`.
#[track_caller]
pub fn wait_denial(host: &Host, key: &str, pattern: impl std::fmt::Display) {
    host.wait_log_with(&["WARN", "plugin", "denied", &format!("add {key} = [\"{pattern}\"]")]);
}

/// The next connection. Neither this nor a read from it waits for ever.
#[track_caller]
pub fn accept(listener: &TcpListener) -> TcpStream {
    listener.set_nonblocking(true).unwrap();
    let (stream, _) = eventually("a connection", || listener.accept().ok());
    stream.set_nonblocking(false).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}
