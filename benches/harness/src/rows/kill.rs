//! How long a guest that ignores its abort signal outlives its grace.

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
    let [median, p99] = rig.repeat(|| {
        let delays: Samples = (0..rig.size(100, 1)).map(|_| delay(&project)).collect();
        [delays.median(), delays.percentile(99)]
    });
    vec![
        Measure::new("Killing a spinning guest, median", Unit::Seconds, &median),
        Measure::new("Killing a spinning guest, p99", Unit::Seconds, &p99).at_most(2e-3),
    ]
}

/// Taken from outside, so it includes the signal's way in and the event's way out.
fn delay(project: &Project) -> f64 {
    let mut host = project.run();
    host.wait_log("spinning");
    let signalled = Instant::now();
    host.signal(Signal::TERM);
    host.wait_event("component_start_aborted spinner");
    let delay = signalled.elapsed().checked_sub(GRACE).expect("the guest gets all of its grace");
    assert_eq!(host.wait_exit(), 0);
    delay.as_secs_f64()
}
