//! Readiness, liveness and warm-up (rules 29 to 32).

use std::sync::Arc;

use cotillion_lifecycle::HookKind::{Liveness, Readiness, Warmup};
use cotillion_lifecycle::{Cause, Check, EventKind, Hook, HookCall, SystemState};
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::rig::{Rig, ms, outcome, pass, settle};

async fn health(rig: &Rig) -> (SystemState, bool, bool) {
    (rig.system.state(), rig.system.readiness().await.ready, rig.system.liveness().await.live)
}

fn verdicts(checks: &[Check]) -> String {
    let flag = |set, word| if set { word } else { "" };
    let one = |c: &Check| format!("{} {}{}{}", c.name, c.ok, flag(c.timed_out, " late"), flag(c.stale, " stale"));
    checks.iter().map(one).collect::<Vec<_>>().join(", ")
}

#[tokio::test(start_paused = true)]
async fn the_state_goes_starting_ready_draining_stopped() {
    let rig = Rig::new("[P,H]", "H start=gate stop=gate");
    assert_eq!(health(&rig).await, (SystemState::Starting, false, true));
    rig.system.start();
    settle().await;
    assert_eq!(health(&rig).await, (SystemState::Starting, false, true));
    assert_eq!(rig.system.readiness().await.waiting_for, ["httpServer"]);
    rig.release("H").await;
    assert_eq!(health(&rig).await, (SystemState::Ready, true, true));
    rig.system.stop();
    assert_eq!(health(&rig).await, (SystemState::Draining, false, true));
    settle().await;
    rig.release("H").await;
    assert_eq!(health(&rig).await, (SystemState::Stopped, false, false));
}

#[tokio::test(start_paused = true)]
async fn liveness_ignores_restarting_and_exiting() {
    let rig = Rig::started("[P]", "P policy=restart").await;
    rig.register("P", Hook::new(Liveness, "alive"), "alive");
    rig.report("P", Cause::Died).await;
    assert_eq!(health(&rig).await, (SystemState::Ready, false, true));
    rig.system.exit("test").await.unwrap();
    assert_eq!(health(&rig).await, (SystemState::Stopped, false, true));
}

#[tokio::test(start_paused = true)]
async fn only_critical_checks_of_critical_components_count() {
    let rig = Rig::started("[P,E]", "all bad=err; E optional").await;
    for kind in [Readiness, Liveness] {
        rig.register("P", Hook::new(kind, "minor").critical(false), "bad");
        rig.register("E", Hook::new(kind, "optional"), "bad");
    }
    assert_eq!(health(&rig).await, (SystemState::Ready, true, true));
    rig.register("P", Hook::new(Readiness, "minor"), "bad");
    assert_eq!(health(&rig).await, (SystemState::Ready, false, true));
    rig.context("P").unregister(Readiness, "minor");
    rig.register("P", Hook::new(Liveness, "major"), "bad");
    assert_eq!(health(&rig).await, (SystemState::Ready, true, false));
}

#[tokio::test(start_paused = true)]
async fn readiness_takes_several_passes_in_a_row() {
    let rig = Rig::started("[P]", "system passes=2").await;
    rig.register("P", Hook::new(Readiness, "ping"), "ping");
    for (answer, ready) in [("ok", false), ("ok", true), ("ok", true), ("err", false), ("ok", false), ("ok", true)] {
        rig.set(&format!("P ping={answer}"));
        assert_eq!(rig.system.readiness().await.ready, ready);
    }
}

#[tokio::test(start_paused = true)]
async fn checks_run_together_on_one_instance_each_and_are_reported_in_registration_order() {
    let rig = Rig::started("[P,E]", "P instances=2 slow=300 bad=panic; E quick=100").await;
    rig.register("E", Hook::new(Readiness, "a"), "quick");
    rig.register("P", Hook::new(Readiness, "b"), "slow");
    rig.register("P#1", Hook::new(Readiness, "b"), "slow");
    let began = Instant::now();
    let check = |component, name, ms: f64, detail| json!({ "component": component, "name": name, "ok": true, "critical": true, "durationMs": ms, "detail": detail });
    let expected = json!({
        "ready": true, "state": "ready", "draining": false, "warm": true, "inFlightRequests": 0, "waitingFor": [],
        "checks": [check("emailListener", "a", 100.0, "quick"), check("postgres", "b", 300.0, "slow")],
    });
    assert_eq!(serde_json::to_value(rig.system.readiness().await).unwrap(), expected);
    assert_eq!((began.elapsed(), rig.calls()), (ms(300), "quick E, slow P".into()));

    rig.register("P", Hook::new(Readiness, "c"), "bad");
    assert_eq!(verdicts(&rig.system.readiness().await.checks), "a true, b true, c false");
    assert_eq!(rig.calls(), "quick E, slow P#1, bad P");
}

#[tokio::test(start_paused = true)]
async fn a_late_check_is_not_killed_and_later_probes_join_it() {
    let rig = Rig::started("[P]", "P ping=3000").await;
    rig.register("P", Hook::new(Readiness, "ping"), "ping");
    assert_eq!(verdicts(&rig.system.readiness().await.checks), "ping false late");
    assert_eq!(verdicts(&rig.system.readiness().await.checks), "ping true");
    assert_eq!(rig.calls(), "ping P");
}

#[tokio::test(start_paused = true)]
async fn busy_is_not_broken() {
    let rig = Rig::started("[P]", "").await;
    let instance = Arc::new(Semaphore::new(0));
    for kind in [Readiness, Liveness] {
        let instance = instance.clone();
        let check = move |call: HookCall| {
            let instance = instance.clone();
            async move {
                let _queued = call.queued();
                instance.acquire().await.unwrap().forget();
                Ok(None)
            }
        };
        rig.context("P").register(Hook::new(kind, "ping"), check).unwrap();
    }
    assert_eq!(verdicts(&rig.system.readiness().await.checks), "ping false stale");
    assert_eq!(verdicts(&rig.system.liveness().await.checks), "ping true stale");
    instance.add_permits(1);
    settle().await;
    assert_eq!(verdicts(&rig.system.readiness().await.checks), "ping true stale");
}

#[tokio::test(start_paused = true)]
async fn checks_last_from_a_components_start_to_its_stop_and_readiness_checks_end_with_the_drain() {
    let rig = Rig::new("[P,H]", "H start=gate; P stop=gate");
    rig.system.start();
    settle().await;
    for (who, kind) in [("P", Readiness), ("P", Liveness), ("H", Readiness), ("H", Liveness)] {
        rig.register(who, Hook::new(kind, who), "ping");
    }
    assert_eq!(verdicts(&rig.system.readiness().await.checks), "P true");
    rig.release("H").await;
    rig.system.drain("test").await.unwrap();
    rig.forget();
    assert!(rig.system.readiness().await.checks.is_empty());
    assert_eq!(rig.calls(), "");
    assert_eq!(verdicts(&rig.system.liveness().await.checks), "P true, H true");
    rig.system.stop();
    settle().await;
    assert!(rig.system.liveness().await.checks.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_a_drain_overtakes_is_unready() {
    let rig = Rig::started("[P]", "P ping=100").await;
    rig.register("P", Hook::new(Readiness, "ping"), "ping");
    let (readiness, _) = tokio::join!(rig.system.readiness(), async { rig.system.drain("test").await });
    assert!(!readiness.ready && readiness.draining);
}

#[tokio::test(start_paused = true)]
async fn warm_up_runs_in_every_instance_and_ends_warm_whatever_happens() {
    let rig = Rig::new("[P,E,H]", "P instances=2 warm=100; E warm=err; H warm=hang");
    rig.system.start().await.unwrap();
    let mut warmed = rig.system.warmed();
    pass(44_999).await;
    assert!(rig.calls().ends_with("start H, warm P, warm P#1, warm E, warm H"));
    assert!(!rig.system.readiness().await.warm);
    assert_eq!(rig.system.waiting_for()[0].to_string(), "the warmup hook warm of httpServer");
    pass(1).await;
    assert_eq!(outcome(&mut warmed), "ok");
    assert!(rig.system.readiness().await.ready);
    assert!(matches!(rig.history().last().unwrap().kind, EventKind::SystemReady));
    let hooks = rig.system.status().warmup.unwrap().hooks;
    assert_eq!(
        Vec::from_iter(hooks.iter().map(|hook| (hook.ok, hook.timed_out))),
        [(true, false), (false, false), (false, true)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_stop_during_the_warm_up_means_never_ready() {
    let rig = Rig::new("[P]", "P warm=100");
    rig.system.start().await.unwrap();
    let warmed = rig.system.warmed();
    rig.system.stop().await.unwrap();
    warmed.await.unwrap_err();
    assert!(!rig.history().iter().any(|event| matches!(event.kind, EventKind::SystemReady)));
}

#[tokio::test(start_paused = true)]
async fn a_replacement_warms_up_before_it_is_up() {
    let rig = Rig::started("[P]", "P policy=restart warm=100").await;
    rig.report("P", Cause::DiedInCall).await;
    assert_eq!((rig.calls(), rig.states()), ("start P, warm P".into(), "restarting".into()));
    pass(100).await;
    assert_eq!(rig.states(), "running");
}

#[tokio::test(start_paused = true)]
async fn registrations_are_checked_and_bounded() {
    let rig = Rig::started("[P]", "").await;
    let register = |hook| rig.context("P").register(hook, |_| async { Ok(None) }).map_err(|error| error.to_string());
    assert_eq!(register(Hook::new(Warmup, "")).unwrap_err(), "A hook needs a name");
    assert_eq!(
        register(Hook::new(Warmup, "a").timeout(ms(0))).unwrap_err(),
        "The timeout of the hook a must be above zero"
    );
    assert!(register(Hook::new(Warmup, "a".repeat(1025))).unwrap_err().contains("1024 bytes"));
    (0..1024).for_each(|name| register(Hook::new(Warmup, name.to_string())).unwrap());
    assert_eq!(register(Hook::new(Warmup, "more")).unwrap_err(), "A component may have 1024 hooks at most");
    register(Hook::new(Warmup, "7")).unwrap();
}
