//! The members of a plugin set.

use std::fs;
use std::process::Command;

use cotillion_test_support::{Project, guest};

use super::calls::{MANIFEST, time};
use super::process::launch;
use crate::measure::Target::AtMost;
use crate::measure::{Measure, Samples, Unit, rounded};
use crate::rig::Rig;
use crate::wrk;

/// The sections of a component that hold a name and any bytes, and another component.
const CUSTOM: u8 = 0;
const COMPONENT: u8 = 4;

pub fn dispatch(rig: &Rig) -> Vec<Measure> {
    let host = with_members(rig, 1, 1).start();
    let echoes = [(64, "64 bytes", rig.size(100_000, 10)), (64 << 10, "64 KiB", rig.size(5_000, 2))].map(
        |(size, title, calls)| {
            let results = rig.alternate(&[Some("dispatched-bytes"), Some("bytes"), None], |kind| match kind {
                Some(kind) => [time(&host, kind, size, calls)],
                None => [extism(rig, size, calls)],
            });
            let [[ours], [linked], [theirs]] = &results[..] else { unreachable!() };
            Measure::new(format!("{title} there and back, to a member"), Unit::Seconds, ours)
                .beside("a typed link", linked, AtMost(1.25))
                .beside("Extism", theirs, AtMost(1.0))
        },
    );
    echoes.into()
}

/// The seconds that each call takes.
fn extism(rig: &Rig, size: usize, calls: u32) -> f64 {
    let output = Command::new(rig.extism())
        .args([size.to_string(), calls.to_string()])
        .output()
        .expect("scripts/bench builds it");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim().parse::<f64>().unwrap() / f64::from(calls)
}

pub fn idle(rig: &Rig) -> Vec<Measure> {
    let (count, distinct) = rig.size((10_000, 25), (20, 2));
    let (one, many) = (with_members(rig, 1, 1), with_members(rig, count, distinct));
    let [ready, each, first] = rig.repeat(|| {
        let [(base, _), (resident, seconds)] = [&one, &many].map(|project| {
            let (host, seconds) = launch(project);
            // Memory is measured once it has read every member's file, which a list waits for.
            assert!(
                project.output(&["ctl", "plugin", "list"]).stdout.lines().skip(1).all(|line| line.contains(" idle "))
            );
            std::thread::sleep(rig.size(std::time::Duration::from_secs(4), Default::default()));
            (host.usage().resident_kib, seconds)
        });
        let host = many.start();
        many.output(&["ctl", "plugin", "list"]);
        let first: Samples = (0..distinct).map(|member| time(&host, "first", member, 1)).collect();
        [seconds, resident.saturating_sub(base) as f64 / (count - 1) as f64, first.median()]
    });
    let members = format!("{} idle members", rounded(count as f64));
    vec![
        Measure::new(format!("Start to ready, {members}"), Unit::Seconds, &ready).at_most(2.0),
        Measure::new(format!("Memory for each of {members}"), Unit::KiB, &each).at_most(4.0),
        Measure::new("The first call to an idle member", Unit::Seconds, &first).at_most(3e-3),
    ]
}

/// The worst of the runs of `wrk` that it takes to cover a whole upload.
pub fn upload(rig: &Rig) -> Vec<Measure> {
    let (code, size) = (fs::read(guest("scripted")).unwrap(), rig.size(20 << 20, 0));
    let nested = section(COMPONENT, &code).repeat(usize::div_ceil(size, code.len()));
    let large = [fs::read(guest("bench_callee")).unwrap(), nested].concat();
    let [p99] = rig.repeat(|| {
        let project = with_members(rig, 1, 1);
        let project = project.clone().env("XDG_CACHE_HOME", project.path("cache"));
        assert_eq!(project.write("large.wasm", &large).output(&["compile"]).code, 0);
        let host = project.start();
        time(&host, "first", 0, 1);
        let (mut put, mut worst) =
            (project.spawn(project.command(&["ctl", "plugin", "put", "members/large", "large.wasm"])), 0.0);
        while worst == 0.0 || put.is_running() {
            worst = wrk::load(rig, host.address("caller"), "/dispatched/0/1", None)[1].max(worst);
        }
        assert_eq!(put.wait_exit(), 0);
        [worst]
    });
    vec![Measure::new("Requests to a member while one of 20 MiB is compiled, p99", Unit::Seconds, &p99).at_most(20e-3)]
}

/// A set of so many members, all in the cache. The first few differ from each other, so that none shares loaded code.
pub fn with_members(rig: &Rig, count: usize, distinct: usize) -> Project {
    let (project, code) = (rig.project(MANIFEST), fs::read(guest("bench_callee")).unwrap());
    for index in 0..distinct {
        project.write(format!("plugins/m{index}.wasm"), numbered(&code, index));
    }
    assert_eq!(project.output(&["compile"]).code, 0);
    for index in distinct..count {
        fs::hard_link(project.path("plugins/m0.wasm"), project.path(format!("plugins/m{index}.wasm"))).unwrap();
    }
    project
}

/// The same component, with a digest of its own.
pub fn numbered(code: &[u8], number: usize) -> Vec<u8> {
    [code, &section(CUSTOM, format!("\x01a{number}").as_bytes())].concat()
}

/// Its size is in LEB128, padded to four bytes.
fn section(id: u8, content: &[u8]) -> Vec<u8> {
    let size = [0, 7, 14, 21].map(|shift| (content.len() >> shift) as u8 & 0x7f | if shift < 21 { 0x80 } else { 0 });
    [&[id][..], &size, content].concat()
}
