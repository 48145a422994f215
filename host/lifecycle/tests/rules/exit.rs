//! The stop before the process ends (rule 10).

use tokio::time::Instant;

use crate::rig::{Rig, ms, outcome, pass, settle};

#[tokio::test(start_paused = true)]
async fn every_failure_is_reported() {
    let rig = Rig::started("[P,E,H]", "P stop=err; H stop=err").await;
    let error = rig.system.exit("test").await.unwrap_err();
    assert_eq!(error.to_string(), "The components postgres and httpServer failed to stop");
    rig.expect("STOP.init stop.init(H) stop.fail(H) down(E) stop.init(P) stop.fail(P) STOP.fail");
    assert_eq!(outcome(&mut rig.system.start()), "The system is exiting");
}

#[tokio::test(start_paused = true)]
async fn after_the_systems_limit_the_rest_share_two_seconds() {
    let rig = Rig::started("[P,M,E,H]", "H stop=hang; E stop=1500; M stop=hang; system stop-limit=10").await;
    let began = Instant::now();
    let error = rig.system.exit("test").await.unwrap_err();
    assert_eq!(began.elapsed(), ms(2010));
    assert_eq!(error.errors()[0].to_string(), "The stop timed out after 10ms waiting for httpServer to stop");
    assert_eq!(error.errors()[1].to_string(), "The stop timed out after 2010ms waiting for migrate to stop");
    rig.expect("STOP.init stop.init(H) stop.fail(H) down(E) stop.init(M) stop.fail(M) stop.skip(P,timeout) STOP.fail");
    assert_eq!(rig.executing(), "");
    assert!(rig.context("P").stop_signal().has_fired());
}

#[tokio::test(start_paused = true)]
async fn with_no_limits_a_stop_gets_ten_seconds_and_a_start_sixty() {
    for halt in ["", "; system halt"] {
        let rig = Rig::new("[P,E]", &format!("E start=hang; P stop=hang{halt}"));
        rig.system.start_or_exit();
        pass(100_000).await;
        let began = Instant::now();
        let error = rig.system.exit("test").await.unwrap_err();
        assert_eq!(began.elapsed(), ms(70_000));
        assert_eq!(error.to_string(), "The component postgres timed out after 10000ms while stopping");
        let start = rig.error_of("start.fail(E)");
        assert_eq!(start.to_string(), "The component emailListener timed out after 60000ms while starting");
    }
}

#[tokio::test(start_paused = true)]
async fn a_limit_that_is_given_replaces_those() {
    for limit in ["all stop-limit=100000 start-limit=100000", "system stop-limit=200000"] {
        let rig = Rig::new("[P,E]", &format!("E start=90000; P stop=90000; {limit}"));
        rig.system.start_or_exit();
        settle().await;
        rig.system.exit("test").await.unwrap();
        rig.expect("START.init up(P) start.init(E) STOP.init start.ok(E) down(E) down(P) STOP.ok");
    }
}

#[tokio::test(start_paused = true)]
async fn halt_selects_the_ordinary_rule() {
    let rig = Rig::started("[P,E]", "E stop=err; system halt").await;
    assert_eq!(rig.system.exit("test").await.unwrap_err().to_string(), "E broke");
    rig.expect("STOP.init stop.init(E) stop.fail(E) stop.skip(P,failure) STOP.fail");
}

#[tokio::test(start_paused = true)]
async fn an_exit_takes_over_a_restart() {
    let rig = Rig::started("[P,E]", "E stop=hang").await;
    let mut restart = rig.system.restart();
    pass(60_000).await;
    rig.system.exit("test").await.unwrap_err();
    assert_eq!(outcome(&mut restart), "The start was aborted");
    rig.expect("STOP.init stop.init(E) stop.fail(E) down(P) STOP.fail");
}

#[tokio::test(start_paused = true)]
async fn an_exit_that_joins_a_halting_stop_finishes_its_work() {
    let rig = Rig::started("[[[M,E],S]]", "E stop=err; S stop=gate").await;
    rig.system.stop();
    settle().await;
    let exit = rig.system.exit("test");
    rig.release("S").await;
    assert_eq!(exit.await.unwrap_err().to_string(), "E broke");
    assert_eq!(rig.calls(), "stop E, stop S, stop E, stop M");
}

#[tokio::test(start_paused = true)]
async fn a_forced_exit_names_what_is_unfinished() {
    let rig = Rig::started("[[E,S]]", "all stop=hang").await;
    let mut exit = rig.system.exit("test");
    settle().await;
    rig.system.force_exit();
    assert_eq!(
        outcome(&mut exit),
        "The exit was forced while waiting for emailListener to stop and smsListener to stop"
    );
}

#[tokio::test(start_paused = true)]
async fn a_first_start_that_fails_is_the_exits_error() {
    let rig = Rig::new("[P,M,E]", "E start=err; M stop=err");
    assert_eq!(rig.system.run().await.unwrap_err().to_string(), "E broke");
    assert_eq!(rig.calls(), "start P, start M, start E, stop M, stop P");

    let rig = Rig::new("[P]", "P abortable start=hang; system start-limit=10");
    let error = rig.system.run().await.unwrap_err();
    assert_eq!(error.to_string(), "The start timed out after 10ms waiting for postgres to start");
}

#[tokio::test(start_paused = true)]
async fn an_exit_during_the_start_is_a_clean_one() {
    let rig = Rig::new("[P,E]", "E abortable start=hang");
    let run = rig.system.run();
    settle().await;
    rig.system.exit("test");
    rig.system.exit("again");
    run.await.unwrap();
    rig.expect("START.init up(P) start.init(E) STOP.init start.abort(E,abort) stop.skip(E,abort) down(P) STOP.ok");
}

#[cfg(unix)]
#[tokio::test]
async fn signals_stop_and_exit() {
    use tokio::signal::unix::SignalKind;
    let raise = |name| {
        let script = format!("kill -{name} {}", std::process::id());
        assert!(std::process::Command::new("sh").args(["-c", &script]).status().unwrap().success());
    };
    let rig = Rig::started("[P]", "").await;
    rig.system.stop_on(SignalKind::user_defined1()).unwrap();
    rig.system.exit_on(SignalKind::user_defined2()).unwrap();

    raise("USR1");
    assert_eq!(rig.context("P").drain_signal().fired().await.message(), "SIGUSR1");
    rig.system.start().await.unwrap();
    raise("USR2");
    rig.system.exited().await.unwrap();
    rig.expect("HALT(P) BOOT(P) HALT(P)");
}
