//! Failure policies (rules 25 to 27).

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use cotillion_lifecycle::{Cause, Component, EventKind, OnFailure, System};
use tokio::time::Instant;

use crate::rig::{Rig, ms, outcome, pass, settle};

#[tokio::test(start_paused = true)]
async fn a_dead_instances_stop_is_skipped() {
    let rig = Rig::started("[P,E,H]", "H stop=gate").await;
    rig.report("E", Cause::Died).await;
    assert_eq!(rig.states(), "running, failed, running");
    rig.system.stop();
    rig.report("H", Cause::Contained).await;
    rig.report("P", Cause::Died).await;
    rig.release("H").await;
    rig.expect(
        "failed(E) STOP.init stop.skip(E,failure) stop.init(H) failed(H) failed(P) stop.ok(H) stop.skip(P,failure) STOP.ok",
    );
}

#[tokio::test(start_paused = true)]
async fn restart_stops_a_living_instance_first_and_ignores_it_afterwards() {
    let rig = Rig::started("[P,H]", "P policy=restart").await;
    let first = rig.context("P");
    first.fail("once");
    first.fail("twice");
    settle().await;
    assert_eq!((rig.calls(), rig.states()), ("stop P".into(), "restarting, running".into()));
    pass(100).await;
    first.fail("late");
    assert_eq!((rig.calls(), rig.states()), ("start P".into(), "running, running".into()));
    rig.expect("failed(P) failed(P) restarted(P)");
    assert_eq!(rig.system.status().components[0].restarts, 1);
}

#[tokio::test(start_paused = true)]
async fn a_failed_instance_whose_stop_hangs_is_killed() {
    let rig = Rig::started("[P]", "P policy=restart stop=hang").await;
    rig.report("P", Cause::Reported).await;
    pass(10_100).await;
    rig.expect("failed(P) failed(P) restarted(P)");
    assert_eq!(rig.error_of("failed(P)").to_string(), "The component postgres timed out after 10000ms while stopping");
}

#[tokio::test(start_paused = true)]
async fn the_backoff_doubles_with_jitter_up_to_its_maximum_and_ends_with_a_steady_instance() {
    let rig = Rig::started("[P]", "P policy=restart").await;
    let mut events = rig.system.events();
    let mut wait = async || {
        let began = Instant::now();
        rig.report("P", Cause::Died).await;
        while !matches!(events.recv().await.unwrap().kind, EventKind::ComponentRestarted { .. }) {}
        began.elapsed()
    };
    let mut waits = Vec::new();
    for full in [100, 200, 400, 800, 1000, 1000, 1000, 1000, 1000, 1000] {
        waits.push(wait().await);
        assert!((ms(full / 2)..=ms(full)).contains(waits.last().unwrap()), "{waits:?}");
    }
    assert!(waits[4..].iter().any(|wait| *wait != waits[4]), "{waits:?}");
    pass(1000).await;
    assert!(wait().await <= ms(100));
}

#[tokio::test(start_paused = true)]
async fn failed_replacements_count_and_a_spent_limit_ends_the_system() {
    let rig = Rig::started("[P,E]", "E policy=restart restarts=2").await;
    rig.set("E start=err");
    rig.report("E", Cause::Died).await;
    let error = rig.system.exited().await.unwrap_err();
    assert_eq!(error.to_string(), "The component emailListener failed again after its last allowed restart: E broke");
    rig.expect("failed(E) failed(E) failed(E) STOP.init stop.skip(E,failure) down(P) STOP.ok");
}

#[tokio::test(start_paused = true)]
async fn restarts_outside_the_window_do_not_count() {
    let rig = Rig::started("[P]", "P policy=restart restarts=1 within=500").await;
    for wait in [501, 501, 499] {
        rig.report("P", Cause::Died).await;
        assert!(!rig.system.is_exiting());
        pass(wait).await;
    }
    rig.report("P", Cause::Died).await;
    assert!(rig.system.is_exiting());
}

#[tokio::test(start_paused = true)]
async fn giving_up_on_a_component_that_is_not_critical_ends_nothing() {
    let rig = Rig::started("[P,E]", "E policy=restart restarts=0 optional").await;
    rig.report("E", Cause::Reported).await;
    assert_eq!((rig.calls(), rig.states()), ("stop E".into(), "running, failed".into()));
    assert!(rig.system.readiness().await.ready);
    rig.system.restart_component("emailListener").await.unwrap();
    assert_eq!(rig.states(), "running, running");
}

#[tokio::test(start_paused = true)]
async fn a_death_in_a_call_is_replaced_at_once_and_never_counts() {
    let rig = Rig::started("[P]", "P policy=restart restarts=0").await;
    let tasks = || tokio::runtime::Handle::current().metrics().num_alive_tasks();
    for _ in 0..50 {
        rig.report("P", Cause::DiedInCall).await;
        assert_eq!(rig.calls(), "start P");
        rig.expect("failed(P) restarted(P)");
    }
    assert_eq!(tasks(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_client_cannot_fail_the_start_but_a_later_components_call_can() {
    let rig = Rig::new("[H,M]", "H policy=restart; M start=gate");
    let mut start = rig.system.start();
    settle().await;
    rig.forget();
    let request = rig.context("H").begin_request();
    rig.report("H", Cause::DiedInCall).await;
    rig.expect("failed(H) restarted(H)");
    drop(request);
    rig.report("H", Cause::DiedInCall).await;
    rig.release("M").await;
    assert_eq!(outcome(&mut start), "H reported");
}

#[tokio::test(start_paused = true)]
async fn a_stale_instance_is_replaced_under_any_policy_and_is_not_blamed() {
    let rig = Rig::started("[P]", "P policy=exit").await;
    rig.report("P", Cause::Stale).await;
    assert_eq!(rig.calls(), "stop P, start P");
    rig.expect("restarted(P)");
}

#[tokio::test(start_paused = true)]
async fn dependents_direct_or_not_are_restarted_in_order_and_no_others() {
    let rig = Rig::started("[P,M,E,S,H]", "P policy=dependents; E uses=P; H uses=E; S uses=M").await;
    rig.report("P", Cause::Reported).await;
    assert_eq!(rig.states(), "restarting, running, restarting, running, restarting");
    pass(100).await;
    assert_eq!(rig.calls(), "stop H, stop E, stop P, start P, start E, start H");
    rig.expect("failed(P) down(H) down(E) restarted(P) up(E) restarted(E) up(H) restarted(H)");
}

#[tokio::test(start_paused = true)]
async fn a_dependents_stop_does_not_wait_for_the_dead_provider() {
    let rig = Rig::started("[P,H]", "P policy=dependents; H uses=P stop=gate").await;
    rig.report("P", Cause::Died).await;
    assert_eq!(rig.states(), "failed, restarting");
    rig.release("H").await;
    assert_eq!(rig.states(), "restarting, restarting");
}

#[tokio::test(start_paused = true)]
async fn a_dependent_that_fails_to_start_again_follows_its_own_policy() {
    let rig = Rig::started("[P,E,H]", "P policy=dependents; E uses=P policy=restart; H uses=E").await;
    rig.set("E start=err");
    rig.report("P", Cause::DiedInCall).await;
    assert_eq!(rig.calls(), "stop H, stop E, start P, start E");
    rig.set("E start=ok");
    pass(100).await;
    assert_eq!((rig.calls(), rig.states()), ("start E, start H".into(), "running, running, running".into()));
}

#[tokio::test(start_paused = true)]
async fn restart_system_carries_on_past_a_failed_stop_and_retries_a_failed_start() {
    let rig = Rig::started("[P,E]", "P policy=system; E stop=err").await;
    rig.set("E start=gate");
    rig.report("P", Cause::Reported).await;
    rig.expect("failed(P) STOP.init stop.init(E) stop.fail(E) down(P) STOP.fail");
    assert!(rig.system.liveness().await.live);
    pass(100).await;
    rig.finish("E", Err("not yet".into())).await;
    rig.expect(
        "START.init up(P) start.init(E) start.fail(E) START.fail STOP.init stop.skip(E,failure) down(P) STOP.ok",
    );
    pass(200).await;
    rig.release("E").await;
    rig.expect("BOOT(P,E) restarted(P)");
}

#[tokio::test(start_paused = true)]
async fn restart_system_has_the_limit_too() {
    let rig = Rig::started("[P]", "P policy=system restarts=2").await;
    rig.set("P start=err");
    rig.report("P", Cause::Died).await;
    assert_eq!(rig.system.exited().await.unwrap_err().to_string(), "P broke");
    assert_eq!(rig.calls(), "start P, start P");
}

#[tokio::test(start_paused = true)]
async fn exit_ends_with_the_reported_error() {
    let rig = Rig::started("[P,H]", "P policy=exit").await;
    rig.report("P", Cause::Reported).await;
    assert_eq!(rig.system.exited().await.unwrap_err().to_string(), "P reported");
    rig.expect("failed(P) HALT(H,P)");
}

#[tokio::test(start_paused = true)]
async fn a_stop_during_a_backoff_starts_nothing() {
    for policy in ["restart", "dependents", "system"] {
        let rig = Rig::started("[P,E,H]", &format!("E policy={policy}; H uses=E")).await;
        rig.report("E", Cause::Died).await;
        let began = Instant::now();
        rig.system.stop().await.unwrap();
        assert_eq!(began.elapsed(), ms(0));
        pass(5000).await;
        assert_eq!((rig.calls(), rig.states()), ("stop H, stop P".into(), "stopped, stopped, stopped".into()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_waits_for_a_replacement_and_then_stops_it() {
    let rig = Rig::started("[P,E]", "E policy=restart").await;
    rig.set("E start=gate");
    rig.report("E", Cause::DiedInCall).await;
    rig.system.stop();
    pass(1000).await;
    rig.release("E").await;
    rig.expect("failed(E) STOP.init restarted(E) down(E) down(P) STOP.ok");
}

#[tokio::test(start_paused = true)]
async fn one_component_can_be_restarted_on_request() {
    let rig = Rig::started("[P,H]", "P instances=2 stop=err; H uses=P").await;
    rig.system.restart_component("postgres").await.unwrap();
    rig.expect("stop.init(P) stop.fail(P) up(P) restarted(P)");

    rig.set("P start=err stop=ok");
    assert_eq!(rig.system.restart_component("postgres").await.unwrap_err().to_string(), "P broke");
    assert_eq!(rig.states(), "failed, running");
    assert_eq!(rig.system.restart_component("x").await.unwrap_err().to_string(), "There is no component x");
    rig.system.stop().await.unwrap();
    assert_eq!(rig.system.restart_component("postgres").await.unwrap_err().to_string(), "The system is not running");
}

#[tokio::test(start_paused = true)]
async fn spawned_work_is_awaited_by_the_stop_and_its_error_is_a_report() {
    let rig = Rig::started("[P]", "").await;
    let context = rig.context("P");
    context.spawn(async { Err("lost".into()) });
    let stop = context.stop_signal();
    context.spawn(async move {
        stop.fired().await;
        tokio::time::sleep(ms(50)).await;
        Ok(())
    });
    settle().await;
    rig.system.stop();
    pass(49).await;
    assert_eq!(rig.calls(), "");
    pass(1).await;
    rig.expect("failed(P) HALT(P)");
}

#[tokio::test(start_paused = true)]
async fn a_native_value_is_dropped_before_its_replacement_starts() {
    struct Port(Arc<AtomicBool>);
    impl Drop for Port {
        fn drop(&mut self) {
            self.0.store(false, SeqCst);
        }
    }
    let bound = Arc::new(AtomicBool::new(false));
    let server = Component::new("server").on_failure(OnFailure::Restart).start(move |_| {
        let port = if bound.swap(true, SeqCst) { Err("address in use".into()) } else { Ok(Port(bound.clone())) };
        async { port }
    });
    let system = System::builder().step(server).build().unwrap();
    system.start().await.unwrap();
    system.restart_component("server").await.unwrap();
    system.restart().await.unwrap();
}
