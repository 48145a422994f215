//! Replacing the definition of a running system.

use cotillion_lifecycle::Cause;
use tokio::time::Instant;

use crate::rig::{Rig, ms, outcome, pass, settle};

#[tokio::test(start_paused = true)]
async fn new_versions_start_and_warm_up_before_the_switch_and_old_ones_stop_after_it() {
    let rig = Rig::started("[P,E,H]", "H warm=10").await;
    rig.reload("[P,E,H]", "PH").await.unwrap();
    assert_eq!(rig.calls(), "start P', start H', warm H', commit, stop H, stop P");
    rig.context("P").fail("late");
    rig.expect("reloaded(P) reloaded(H)");
    rig.system.stop().await.unwrap();
    assert_eq!(rig.calls(), "stop H', stop E, stop P'");
}

#[tokio::test(start_paused = true)]
async fn only_new_versions_see_each_other_before_the_switch() {
    let rig = Rig::started("[P,E,H]", "H' start=gate").await;
    let seen = |who| rig.context(who).get::<String>("postgres").unwrap().to_string();
    rig.reload("[P,E,H]", "PH");
    settle().await;
    assert_eq!([seen("E"), seen("H"), seen("H'")], ["P", "P", "P'"]);
    assert!(rig.system.readiness().await.ready);
    rig.release("H'").await;
    assert_eq!(seen("E"), "P'");
}

#[tokio::test(start_paused = true)]
async fn a_version_that_fails_or_hangs_changes_nothing() {
    for (how, message) in
        [("err", "H' broke"), ("hang", "The component httpServer timed out after 60000ms while starting")]
    {
        let rig = Rig::started("[P,H]", &format!("H' start={how}")).await;
        assert_eq!(rig.reload("[P,H]", "PH").await.unwrap_err().to_string(), message);
        assert_eq!(rig.calls(), "start P', start H', stop P'");
        rig.expect("reload.fail(H)");
        assert_eq!(*rig.context("H").get::<String>("postgres").unwrap(), "P");
        assert!(rig.system.readiness().await.ready);
    }
}

#[tokio::test(start_paused = true)]
async fn a_report_from_a_new_version_fails_the_reload() {
    let rig = Rig::started("[P,H]", "P policy=exit; H' start=gate").await;
    let mut reload = rig.reload("[P,H]", "PH");
    settle().await;
    rig.report("P'", Cause::Died).await;
    rig.release("H'").await;
    assert_eq!((outcome(&mut reload), rig.calls()), ("P' reported".into(), "start P', start H', stop H'".into()));
    assert_eq!(rig.states(), "running, running");
}

#[tokio::test(start_paused = true)]
async fn components_are_added_removed_and_reordered() {
    let rig = Rig::started("[P,E,S,H]", "").await;
    rig.reload("[H,M,P]", "M").await.unwrap();
    rig.expect("up(M) down(S) down(E)");
    assert_eq!(rig.context("M'").names(), ["httpServer"]);
    rig.system.restart().await.unwrap();
    rig.expect("HALT(P,M,H) BOOT(H,M,P)");
}

#[tokio::test(start_paused = true)]
async fn a_bad_definition_is_refused() {
    let rig = Rig::started("[P]", "").await;
    assert_eq!(rig.reload("[P,P]", "").await.unwrap_err().to_string(), "There are two components named postgres");
    rig.system.stop().await.unwrap();
    assert_eq!(rig.reload("[P]", "P").await.unwrap_err().to_string(), "The system is not running");
    assert_eq!(rig.calls(), "stop P");
}

#[tokio::test(start_paused = true)]
async fn stop_first_never_runs_two_versions_and_brings_the_old_one_back() {
    let rig = Rig::started("[P,H]", "P stop-first; P' start=gate").await;
    rig.reload("[P,H]", "P");
    settle().await;
    assert_eq!(rig.states(), "restarting, running");
    rig.finish("P'", Err("broken".into())).await;
    assert_eq!((rig.calls(), rig.states()), ("stop P, start P', start P".into(), "running, running".into()));
    rig.forget();
    rig.reload("[P,H]", "P").await.unwrap();
    assert_eq!(rig.calls(), "stop P, start P'', commit");
    rig.expect("down(P) up(P) reloaded(P)");
}

#[tokio::test(start_paused = true)]
async fn the_old_version_finishes_its_own_requests_and_not_the_new_ones() {
    let rig = Rig::started("[H]", "").await;
    let old = rig.context("H").begin_request();
    let mut reload = rig.reload("[H]", "H");
    pass(1000).await;
    let _new = rig.context("H'").begin_request();
    assert_eq!(rig.calls(), "start H', commit");
    assert!(rig.context("H").drain_signal().has_fired() && !rig.context("H'").drain_signal().has_fired());
    drop(old);
    settle().await;
    assert_eq!((outcome(&mut reload), rig.calls()), ("ok".into(), "stop H".into()));
}

#[tokio::test(start_paused = true)]
async fn a_stop_before_the_switch_stops_both_versions() {
    let rig = Rig::started("[P,E,H]", "H' abortable start=hang").await;
    let mut reload = rig.reload("[P,E,H]", "EH");
    settle().await;
    rig.system.exit("test").await.unwrap();
    assert_eq!(outcome(&mut reload), "The system is stopping");
    assert_eq!(rig.calls(), "start E', start H', stop E', stop H, stop E, stop P");
}

#[tokio::test(start_paused = true)]
async fn a_stop_after_the_switch_waits_for_the_old_version() {
    let rig = Rig::started("[P,H]", "H stop=100").await;
    let (reload, began) = (rig.reload("[P,H]", "H"), Instant::now());
    settle().await;
    rig.system.exit("test").await.unwrap();
    reload.await.unwrap();
    assert_eq!((began.elapsed(), rig.calls()), (ms(200), "start H', commit, stop H, stop H', stop P".into()));
}

#[tokio::test(start_paused = true)]
async fn a_reload_mends_a_component_that_keeps_failing_and_its_dependents_come_back() {
    let rig = Rig::started("[P,H]", "P policy=dependents; H uses=P").await;
    rig.set("P start=err; P' start=ok");
    rig.report("P", Cause::Died).await;
    pass(5000).await;
    rig.forget();
    rig.reload("[P,H]", "P").await.unwrap();
    pass(5000).await;
    assert_eq!((rig.calls(), rig.states()), ("start P', commit, start H".into(), "running, running".into()));
}

#[tokio::test(start_paused = true)]
async fn reloads_wait_for_the_start_and_for_each_others_switch() {
    let rig = Rig::new("[P]", "P start=10");
    rig.system.start();
    let (first, second) = (rig.reload("[P]", "P"), rig.reload("[P]", "P"));
    futures::try_join!(first, second).unwrap();
    assert_eq!(rig.calls(), "start P, start P', commit, start P'', stop P, commit, stop P'");
}
