//! The steps before the first component stops (rules 33 to 35).

use cotillion_lifecycle::HookKind::{Drain, Shutdown};
use cotillion_lifecycle::{Cause, DrainPhase, EventKind, Hook, HookCall};
use futures::FutureExt;
use tokio::time::Instant;

use crate::rig::{Rig, ms, pass, settle};

#[tokio::test(start_paused = true)]
async fn an_exit_takes_the_steps_in_order_and_only_the_last_has_the_stop_limit() {
    let rig = Rig::started("[P,H]", "all leave=100 flush=100; system flip=1000 stop-limit=10").await;
    rig.register("P", Hook::new(Drain, "leave"), "leave");
    rig.register("H", Hook::new(Shutdown, "flush"), "flush");
    let (context, request) = (rig.context("H"), rig.context("H").begin_request());
    let waiting_for = || rig.system.waiting_for()[0].to_string();

    let exit = rig.system.exit("SIGTERM");
    assert_eq!(context.drain_signal().reason().unwrap().message(), "SIGTERM");
    pass(99).await;
    assert_eq!(waiting_for(), "the drain hook leave of postgres");
    pass(1000).await;
    assert_eq!(waiting_for(), "the flip window");
    pass(5000).await;
    assert_eq!(waiting_for(), "requests to httpServer");
    drop(request);
    pass(99).await;
    assert_eq!(waiting_for(), "the shutdown hook flush of httpServer");
    assert!(!context.stop_signal().has_fired());
    exit.await.unwrap();

    assert_eq!(rig.calls(), "leave P, flush H, stop H, stop P");
    let phases = rig.history().into_iter().filter_map(|event| match event.kind {
        EventKind::DrainPhaseFinished { phase, .. } => Some(phase),
        _ => None,
    });
    use DrainPhase::*;
    assert_eq!(Vec::from_iter(phases), [DrainHooks, FlipWindow, Requests, ShutdownHooks]);
}

#[tokio::test(start_paused = true)]
async fn only_an_exit_has_the_flip_window() {
    let rig = Rig::started("[P]", "system flip=1000").await;
    let began = Instant::now();
    rig.system.restart().await.unwrap();
    assert_eq!(began.elapsed(), ms(0));
}

#[tokio::test(start_paused = true)]
async fn a_drain_timeout_does_not_fail_the_stop() {
    let rig = Rig::started("[H]", "").await;
    let (_endless, began) = (rig.context("H").begin_request(), Instant::now());
    rig.system.exit("test").await.unwrap();
    let report = rig.system.status().requests.unwrap();
    assert_eq!((began.elapsed(), report.in_flight, report.cut, report.timed_out), (ms(25_000), 1, 1, true));
}

#[tokio::test(start_paused = true)]
async fn hooks_run_by_order_then_registration_in_every_instance_that_has_them() {
    let rig = Rig::started("[P,H]", "P instances=3; H second=err").await;
    rig.register("P", Hook::new(Shutdown, "last").order(1), "last");
    rig.register("H", Hook::new(Shutdown, "second"), "second");
    for who in ["P", "P#1", "P#2"] {
        rig.register(who, Hook::new(Shutdown, "third"), "third");
    }
    rig.context("P#1").unregister(Shutdown, "third");
    rig.register("H", Hook::new(Shutdown, "first").order(-1), "first");
    rig.system.stop().await.unwrap();
    assert!(rig.calls().starts_with("first H, second H, third P, third P#2, last P, stop H"));
    let report = rig.system.status().shutdown.unwrap();
    assert_eq!(Vec::from_iter(report.hooks.iter().map(|hook| hook.ok)), [true, false, true, true]);
}

#[tokio::test(start_paused = true)]
async fn late_hooks_are_not_killed_and_those_not_reached_have_timed_out() {
    let rig = Rig::started("[P]", "P slow=25000").await;
    for name in ["a", "b", "c"] {
        rig.register("P", Hook::new(Drain, name).timeout(ms(15_000)), "slow");
    }
    let began = Instant::now();
    rig.system.stop().await.unwrap();
    // The second began at 15 s, and the component's stop waited for it.
    assert_eq!((began.elapsed(), rig.calls()), (ms(40_000), "slow P, slow P, stop P".into()));
    let hooks = rig.system.status().drain.unwrap().hooks;
    assert!(hooks.iter().all(|hook| hook.timed_out));
    assert_eq!(Vec::from_iter(hooks.iter().map(|hook| hook.duration)), [ms(15_000), ms(5000), ms(0)]);
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_never_ends_is_killed_by_the_components_stop_limit() {
    let rig = Rig::started("[P,H]", "H flush=hang stop-limit=10").await;
    rig.register("H", Hook::new(Shutdown, "flush"), "flush");
    rig.system.exit("test").await.unwrap_err();
    assert_eq!((rig.calls(), rig.executing()), ("flush H, stop P".into(), String::new()));
}

#[tokio::test(start_paused = true)]
async fn a_drain_keeps_serving_and_a_stop_carries_on_from_it() {
    let rig = Rig::started("[H]", "").await;
    let tell = |call: HookCall| async move { Ok(call.reason().map(str::to_owned)) };
    rig.context("H").register(Hook::new(Drain, "leave"), tell).unwrap();
    let request = rig.context("H").begin_request();
    rig.system.drain("maintenance").await.unwrap();
    assert_eq!(rig.system.readiness().await.in_flight_requests, 1);
    assert!(rig.system.requests_drained().now_or_never().is_none());
    drop(request);
    rig.system.requests_drained().await;
    assert_eq!(rig.states(), "running");

    rig.system.restart().await.unwrap();
    assert_eq!(rig.system.status().drain.unwrap().hooks[0].detail.as_deref(), Some("maintenance"));
    assert!(rig.system.readiness().await.ready && !rig.context("H").drain_signal().has_fired());
}

#[tokio::test(start_paused = true)]
async fn an_instance_that_a_request_kills_in_the_flip_window_is_replaced() {
    let rig = Rig::started("[H]", "H policy=restart; system flip=1000").await;
    let exit = rig.system.exit("test");
    pass(500).await;
    rig.report("H", Cause::DiedInCall).await;
    assert_eq!(rig.states(), "running");
    exit.await.unwrap();
    rig.expect("STOP.init failed(H) restarted(H) down(H) STOP.ok");
}

#[tokio::test(start_paused = true)]
async fn after_a_stop_during_the_start_each_component_drains_at_its_turn() {
    let rig = Rig::new("[P,H,M]", "M start=gate; system flip=1000");
    rig.system.start_or_exit();
    settle().await;
    for who in ["P", "H"] {
        rig.register(who, Hook::new(Drain, "leave"), "leave");
        rig.register(who, Hook::new(Shutdown, "flush"), "flush");
    }
    let (request, began) = (rig.context("H").begin_request(), Instant::now());
    rig.forget();
    let exit = rig.system.exit("test");
    rig.release("M").await;
    assert_eq!(rig.calls(), "stop M");
    drop(request);
    exit.await.unwrap();
    assert_eq!((began.elapsed(), rig.calls()), (ms(0), "flush H, stop H, flush P, stop P".into()));
}
