//! How long a guest that ignores its abort signal outlives its grace.

use std::thread;
use std::time::{Duration, Instant};

use cotillion_test_support::{Project, Signal};

use crate::measure::{Measure, Samples, Unit};
use crate::rig::Rig;

const GRACE: Duration = Duration::from_millis(10);

pub fn spinner(rig: &Rig) -> Vec<Measure> {
    let project = rig.project(&format!(
        r#"
        [components.spinner]
        wasm = "scripted.wasm"
        abortable = true
        abort-grace = {}
        config.start = "log spinning; spin"
        "#,
        GRACE.as_millis()
    ));
    let [median, p99, outside, machine] = rig.repeat(|| {
        let [mut inside, mut outside, mut machine] = [const { Samples::new() }; 3];
        for _ in 0..rig.size(200, 1) {
            let [by_host, from_outside] = delays(&project);
            inside.push(by_host);
            outside.push(from_outside);
            machine.push(oversleep());
        }
        [inside.median(), inside.percentile(99), outside.percentile(99), machine.percentile(99)]
    });
    vec![
        Measure::new("Killing a spinning guest, median", Unit::Seconds, &median),
        Measure::new("Killing a spinning guest, p99", Unit::Seconds, &p99).at_most(2e-3),
        Measure::new("The same from the signal to the event, p99", Unit::Seconds, &outside),
        Measure::new("Lateness of a plain sleep, p99", Unit::Seconds, &machine),
    ]
}

/// How late this machine wakes a thread that sleeps for the grace, with no host running.
fn oversleep() -> f64 {
    let began = Instant::now();
    thread::sleep(GRACE);
    (began.elapsed() - GRACE).as_secs_f64()
}

/// By the host's own clock, over the whole stop; and from outside, with the signal's way in and the event's way out.
fn delays(project: &Project) -> [f64; 2] {
    let mut host = project.run();
    host.wait_log("spinning");
    let signalled = Instant::now();
    host.signal(Signal::TERM);
    host.wait_event("component_start_aborted spinner");
    let outside = signalled.elapsed();
    let inside = Duration::from_secs_f64(host.wait_event("system_stop_succeeded")["duration"].as_f64().unwrap() / 1e3);
    assert_eq!(host.wait_exit(), 0);
    [inside, outside].map(|took| took.checked_sub(GRACE).expect("the guest gets all of its grace").as_secs_f64())
}
