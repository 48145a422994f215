//! Sharing the cores between components.

use std::thread;
use std::time::{Duration, Instant};

use super::http::WARM;
use crate::measure::Target::{AtLeast, Within};
use crate::measure::{Measure, Unit};
use crate::rig::Rig;
use crate::wrk;

/// A host for each measurement, since spinners would take the cores of whatever is measured after them.
pub fn neighbours(rig: &Rig) -> Vec<Measure> {
    let spinner = |name: &str, instances: u32| {
        format!(
            "[components.{name}]\nwasm = 'scripted.wasm'\ninstances = {instances}\nconfig.work = 'log spinning; spin'\n"
        )
    };
    let many = rig.size(256, 4);
    let systems = [(String::new(), 0), (spinner("many", many), many), (spinner("left", 1) + &spinner("right", 1), 2)];
    let results = rig.alternate(&systems, |(spinners, count)| {
        let host = rig.project(&[WARM, spinners].concat()).start();
        if *count > 0 {
            host.wait_nth_log("spinning", *count as usize);
        }
        let figures = wrk::load(rig, host.address("api"), "/", None);
        assert_eq!(host.events_like("component_failed"), [], "the neighbours spin throughout");
        figures
    });
    let [[alone, _], [rate, p99], [two_rate, two_p99]] = &results[..] else { unreachable!() };
    let title = format!("HTTP hello beside {many} spinning instances of one component");
    vec![
        Measure::new(&title, Unit::RequestsPerSecond, rate).beside("alone", alone, AtLeast(0.4)),
        Measure::new(format!("{title}, p99"), Unit::Seconds, p99).at_most(10e-3),
        Measure::new("HTTP hello beside two spinning components", Unit::RequestsPerSecond, two_rate)
            .beside("alone", alone, None),
        Measure::new("HTTP hello beside two spinning components, p99", Unit::Seconds, two_p99).at_most(10e-3),
    ]
}

/// By the kernel's count for the whole process, so the host's own meter is not what judges it.
pub fn share(rig: &Rig) -> Vec<Measure> {
    let host = rig.project("components.spinner = { wasm = 'scripted.wasm', instances = 8, limits.cpu = '20%', config.work = 'log spinning; spin' }").start();
    host.wait_nth_log("spinning", 8);
    let [share] = rig.repeat(|| {
        let (began, before) = (Instant::now(), host.usage().cpu_ticks);
        thread::sleep(rig.size(Duration::from_secs(4), Duration::from_millis(200)));
        [(host.usage().cpu_ticks - before) as f64 / 100.0 / began.elapsed().as_secs_f64()]
    });
    let measure =
        Measure::new("The process's share of a core, with 8 spinners under `limits.cpu = \"20%\"`", Unit::Core, &share);
    vec![Measure { target: Some(Within(0.17, 0.23)), ..measure }]
}
