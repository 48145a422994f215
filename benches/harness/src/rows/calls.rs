//! Calls from one component to another, timed inside the caller.

use std::time::Instant;

use cotillion_test_support::Host;

use super::plugins::with_members;
use crate::measure::Target::AtMost;
use crate::measure::{Measure, Unit};
use crate::peers::{bare, composed};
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
    let host = with_members(rig, 1, 1).start();
    let calls = rig.size(500_000, 100);
    let results = rig.alternate(&["scalar", "dispatched", "handle", "bare", "unguarded"], |kind| match *kind {
        "bare" => [bare::Call::new().unwrap().time(calls)],
        "unguarded" => [bare::Call::new().unwrap().time_from_guest(calls).unwrap()],
        kind => [time(&host, kind, 0, calls)],
    });
    let [[scalar], [dispatched], [handle], [bare], [unguarded]] = &results[..] else { unreachable!() };
    let measure =
        |title, host, target| Measure::new(title, Unit::Seconds, host).beside("bare `call_async`", bare, target);
    vec![
        measure("Scalar call over a typed link", scalar, Some(AtMost(3.0))).beside("unguarded", unguarded, None),
        measure("Scalar call to a member of a set", dispatched, Some(AtMost(3.0))).beside(
            "a typed link",
            scalar,
            AtMost(1.25),
        ),
        measure("Empty `handle.call`", handle, None),
    ]
}

pub fn records(rig: &Rig) -> Vec<Measure> {
    let project = rig.project(
        "admin.control = 'control.sock'\ncomponents.echo.wasm = 'echo.wat'\ncomponents.sender.wasm = 'sender.wat'",
    );
    project.write("echo.wat", composed::ECHO).write("sender.wat", composed::SENDER);
    let (_host, mut peer, calls) = (project.start(), composed::Pair::new().unwrap(), rig.size(4_000_u32, 2));
    let results = rig.alternate(&[true, false], |is_ours| {
        let began = Instant::now();
        let answer = match is_ours {
            true => {
                project.output(&["ctl", "call", "sender", "send", &calls.to_string()]).stdout.trim().parse().unwrap()
            }
            false => peer.send(calls),
        };
        assert_eq!(answer, composed::CHECKSUM);
        [began.elapsed().as_secs_f64() / f64::from(calls)]
    });
    let measure = Measure::new("1,000 records with strings there and back", Unit::Seconds, &results[0][0]);
    vec![measure.beside("composed in one store", &results[1][0], AtMost(2.0))]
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
