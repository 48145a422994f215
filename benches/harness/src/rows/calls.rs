//! Calls from one component to another, timed inside the caller.

use cotillion_test_support::Host;

use crate::measure::Target::AtMost;
use crate::measure::{Measure, Unit};
use crate::peers::bare;
use crate::rig::Rig;

pub const MANIFEST: &str = r#"
    admin.control = "control.sock"

    [components.callee]
    wasm = "bench_callee.wasm"

    [plugins.members]
    folder = "plugins"
    exports = ["bench:calls/target"]
    idle = "1h"

    [components.caller]
    uses = ["callee", "members"]
    links."bench:calls/targets" = "members"
    instances = 8
    wasm = "bench_caller.wasm"
    listen = "127.0.0.1:0"
"#;
const MIB: usize = 1 << 20;

pub fn smallest(rig: &Rig) -> Vec<Measure> {
    let host = rig.project(MANIFEST).start();
    let mut bare = bare::Call::new().unwrap();
    let calls = rig.size(500_000, 100);
    let results = rig.alternate(&[Some("scalar"), Some("handle"), None], |kind| match kind {
        Some(kind) => [time(&host, kind, 0, calls)],
        None => [bare.time(calls)],
    });
    let [[scalar], [handle], [bare]] = &results[..] else { unreachable!() };
    [("Scalar call over a typed link", scalar), ("Empty `handle.call`", handle)]
        .map(|(title, host)| Measure::new(title, Unit::Seconds, host).beside("bare `call_async`", bare, AtMost(3.0)))
        .into()
}

pub fn messages(rig: &Rig) -> Vec<Measure> {
    let host = rig.project(MANIFEST).start();
    let calls = rig.size(2_000, 2);
    let results = rig.alternate(&[Some("handle"), Some("bytes"), None], |kind| match kind {
        Some(kind) => [time(&host, kind, MIB, calls)],
        None => [bare::copy(MIB, calls)],
    });
    let [[handle], [link], [copy]] = &results[..] else { unreachable!() };
    let [points] = rig.repeat(|| [time(&host, "points", 1_000, calls)]);
    let beside_copy = |title, host| Measure::new(title, Unit::Seconds, host).beside("plain copies", copy, AtMost(10.0));
    vec![
        beside_copy("1 MiB there and back by handle", handle),
        beside_copy("1 MiB there and back by typed link", link),
        Measure::new("1,000 two-field records there and back", Unit::Seconds, &points),
    ]
}

/// The seconds that each call takes.
pub fn time(host: &Host, kind: &str, size: usize, calls: u32) -> f64 {
    let seconds: f64 = host.get("caller", &format!("/{kind}/{size}/{calls}")).expect_ok().parse().unwrap();
    seconds / f64::from(calls)
}
