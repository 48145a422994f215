use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this crate is in tests/support")
}

/// The folder of built guests. The first call in a process brings them up to date.
pub fn guests() -> PathBuf {
    static BUILD: LazyLock<std::process::Output> = LazyLock::new(|| {
        Command::new(repository().join("scripts/build-guests")).output().expect("scripts/build-guests runs")
    });
    assert!(BUILD.status.success(), "the guests do not build:\n{}", String::from_utf8_lossy(&BUILD.stderr));
    repository().join("target/wasm")
}

/// The built guest of the crate with this name.
#[track_caller]
pub fn guest(name: &str) -> PathBuf {
    let files = [name.replace('-', "_"), name.to_owned()].map(|name| guests().join(format!("{name}.wasm")));
    files.into_iter().find(|file| file.exists()).unwrap_or_else(|| panic!("no guest is called {name}"))
}
