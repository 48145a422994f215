//! `wit`: the WIT packages that the host provides.

use cotillion_runtime::Diagnostic;
use cotillion_runtime::manifest::nearest;

use crate::output::{self, text};

macro_rules! packages {
    ($($file:literal: $about:literal,)+) => {
        [$((include_str!(concat!("../../wit/", $file)), $about)),+]
    };
}

const PACKAGES: [(&str, &str); 10] = packages! {
    "lifecycle.wit": "Start, stop, calls by handle, work and hooks",
    "async/lifecycle.wit": "The same, for async components",
    "plugins/plugins.wit": "The members of plugin sets, their callers and their uploads",
    "call/call.wit": "Failing a call without a trap",
    "postgres/postgres.wit": "builtin:postgres",
    "redis/redis.wit": "builtin:redis",
    "keyvalue/keyvalue.wit": "builtin:keyvalue and builtin:redis",
    "config/config.wit": "The `config` table",
    "logging/logging.wit": "The log",
    "deps/io.wit": "Only the part that cotillion:lifecycle needs",
};

const WASI: &str = "The host also has WASI 0.2 and 0.3, and wasi:tls. Their WIT comes with each language's tools.";

pub fn run(wanted: Option<&str>) -> anyhow::Result<()> {
    let Some(wanted) = wanted else {
        let rows = PACKAGES.map(|(text, about)| [name(text).to_owned(), about.to_owned()]);
        return output::print(format!("{}\n{WASI}\n", text::table(&rows)));
    };
    let is_wanted = |name: &str| {
        let base = name.split_once('@').map_or(name, |(base, _)| base);
        name == wanted || base == wanted || base.split_once(':').is_some_and(|(_, short)| short == wanted)
    };
    let (text, _) = PACKAGES.iter().find(|(text, _)| is_wanted(name(text))).ok_or_else(|| {
        let likely = nearest(wanted, PACKAGES.map(|(text, _)| name(text))).unwrap_or_default();
        let help = if wanted.starts_with("wasi:") { WASI.to_owned() } else { format!("did you mean {likely}?") };
        Diagnostic::new(format!("the host has no WIT for {wanted}; `cotillion-host wit` lists what it has")).help(help)
    })?;
    output::print(text)
}

/// The text of a package, named with its version.
pub fn package(wanted: &str) -> Option<&'static str> {
    PACKAGES.iter().map(|(text, _)| *text).find(|text| name(text) == wanted)
}

fn name(text: &str) -> &str {
    text.lines().find_map(|line| line.strip_prefix("package ")?.strip_suffix(';')).unwrap_or_default()
}
