//! Components with several instances.

use cotillion_lifecycle::Cause;

use crate::rig::{Rig, outcome, pass, settle};

#[tokio::test(start_paused = true)]
async fn each_instance_has_its_own_start_and_stop() {
    let rig = Rig::new("[P,H]", "P instances=3 start=gate");
    rig.system.start();
    settle().await;
    assert_eq!(rig.executing(), "P,P#1,P#2");
    for who in ["P#2", "P", "P#1"] {
        assert_eq!(rig.states(), "starting, stopped");
        rig.release(who).await;
    }
    rig.system.stop().await.unwrap();
    rig.expect("BOOT(P,H) HALT(H,P)");
    assert_eq!(rig.calls(), "start P, start P#1, start P#2, start H, stop H, stop P, stop P#1, stop P#2");
}

#[tokio::test(start_paused = true)]
async fn when_one_fails_to_start_the_others_give_up_or_are_stopped() {
    let rig = Rig::new("[P]", "P instances=3 abortable; P#1 start=hang; P#2 start=err");
    assert_eq!(rig.system.start().await.unwrap_err().to_string(), "P#2 broke");
    assert_eq!(rig.calls(), "start P, start P#1, start P#2, stop P");
    rig.expect("START.init start.init(P) start.fail(P) START.fail STOP.init stop.skip(P,failure) STOP.ok");
}

#[tokio::test(start_paused = true)]
async fn the_next_stop_calls_only_the_instances_that_are_left() {
    let rig = Rig::started("[P]", "P instances=3 stop-limit=10; P#1 stop=err; P#2 stop=gate").await;
    rig.system.stop().await.unwrap_err();
    rig.forget();
    rig.set("P#1 stop=ok");
    let mut stop = rig.system.stop();
    rig.release("P#2").await;
    assert_eq!((outcome(&mut stop), rig.calls()), ("ok".into(), "stop P#1".into()));
}

#[tokio::test(start_paused = true)]
async fn a_pool_is_up_while_any_instance_is() {
    let rig = Rig::started("[P]", "P instances=2 policy=restart").await;
    rig.report("P#1", Cause::Died).await;
    assert!(rig.system.readiness().await.ready);
    assert_eq!(rig.system.status().components[0].instances, 1);
    rig.report("P", Cause::Died).await;
    assert_eq!(rig.system.readiness().await.waiting_for, ["postgres"]);

    // Each backs off by itself: the second failure does not double the first's wait.
    pass(100).await;
    assert_eq!(rig.system.status().components[0].instances, 2);
    rig.expect("failed(P) failed(P) restarted(P) restarted(P)");
}

#[tokio::test(start_paused = true)]
async fn only_the_living_are_stopped() {
    let rig = Rig::started("[P]", "P instances=2").await;
    rig.report("P", Cause::Died).await;
    rig.system.stop().await.unwrap();
    rig.expect("failed(P) HALT(P)");
    assert_eq!(rig.calls(), "stop P#1");
}
