//! Runs the real binary with real guests. tests/README.md is the guide.
//!
//! Everything here panics on failure, and a test that panics prints its hosts' logs.

mod event;
mod guests;
mod host;
pub mod http;
mod load;
mod output;
mod port;
mod project;
mod usage;

use std::time::{Duration, Instant};

pub use event::Event;
pub use guests::{guest, guests, repository};
pub use host::Host;
pub use load::Load;
pub use port::free_port;
pub use project::{Outcome, Project};
pub use rustix::process::Signal;
pub use serde_json::{Value, json};
pub use usage::Usage;

/// How long any wait may take before the test fails. It allows for a loaded machine and a cold cache.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// A [`Project`] whose system.toml is the given format string, or an empty one with no argument.
#[macro_export]
macro_rules! project {
    () => {
        $crate::Project::new(env!("CARGO_BIN_EXE_cotillion-host"))
    };
    ($($manifest:tt)+) => {{
        let project = $crate::project!();
        project.manifest(&format!($($manifest)+));
        project
    }};
}

/// Asks until the answer is `Some`, for a condition that no event or log line announces.
#[track_caller]
pub fn eventually<T>(what: &str, mut ask: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(answer) = ask() {
            return answer;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Asserts that `text` contains every one of `parts`.
#[track_caller]
pub fn assert_contains(text: impl AsRef<str>, parts: &[&str]) {
    let text = text.as_ref();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
