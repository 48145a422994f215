//! Definitions, values and the form of events (rules 1 to 3).

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use cotillion_lifecycle::{Component, Event, Step, System, Timeouts};
use serde_json::json;

use crate::rig::{Rig, pass, settle};

fn refusal(step: impl Into<Step>) -> String {
    System::builder().step(step).build().err().unwrap().to_string()
}

#[test]
fn a_bad_definition_is_refused_by_name() {
    let (a, zero) = (|| Component::new("a"), Timeouts::both(Duration::ZERO));
    assert_eq!(refusal(Component::new("")), "A component has an empty name");
    assert_eq!(refusal(Step::parallel([a(), a()])), "There are two components named a");
    assert_eq!(refusal(a().timeouts(zero)), "The start timeout of a must be above zero");
    assert_eq!(refusal(a().instances(0)), "The number of instances of a must be above zero");
    assert_eq!(refusal(Component::keep("a")), "The component a is malformed: there is no running version to keep");
    assert!(refusal(a().stop(|_| async { Ok(()) }).start(|_| async { Ok(()) })).contains("before `stop`"));
    let system = System::builder().timeouts(zero).build();
    assert_eq!(system.err().unwrap().to_string(), "The start timeout of system must be above zero");
}

#[tokio::test(start_paused = true)]
async fn values_are_typed_and_only_earlier_ones_are_seen() {
    let rig = Rig::started("[P,[E,S]]", "").await;
    let context = rig.context("E");
    assert_eq!(*context.get::<String>("postgres").unwrap(), "P");
    assert_eq!(context.get::<u16>("postgres").unwrap_err().to_string(), "The value of postgres is not a u16");
    let sibling = context.get::<String>("smsListener").unwrap_err();
    assert_eq!(sibling.to_string(), "No component named smsListener starts before emailListener");
}

#[tokio::test(start_paused = true)]
async fn the_caller_gets_the_components_own_error() {
    let broken =
        Component::new("a").start(|_| async { Err::<(), _>(io::Error::from(io::ErrorKind::AddrInUse).into()) });
    let error = System::builder().step(broken).build().unwrap().start().await.unwrap_err();
    assert_eq!(error.downcast_ref::<io::Error>().unwrap().kind(), io::ErrorKind::AddrInUse);
}

#[tokio::test(start_paused = true)]
async fn a_start_may_turn_abortable_after_the_stop_came() {
    let slow = Component::new("a").start(|context| async move {
        pass(10).await;
        context.set_abortable(true);
        Err::<(), _>(context.abort_signal().fired().await.into())
    });
    let system = System::builder().step(slow).build().unwrap();
    let start = system.start();
    settle().await;
    system.stop().await.unwrap();
    assert_eq!(start.await.unwrap_err().to_string(), "The start was aborted while waiting for a to start");
}

#[tokio::test(start_paused = true)]
async fn an_event_is_one_line_of_json() {
    let rig = Rig::new("[E]", "E start=hang start-limit=10");
    let mut events = rig.system.events();
    rig.system.start().await.unwrap_err();
    events.recv().await;
    events.recv().await;
    let mut line = serde_json::to_value(events.recv().await.unwrap()).unwrap();
    humantime::parse_rfc3339(line["time"].take().as_str().unwrap()).unwrap();
    let error =
        json!({ "kind": "timeout", "message": "The component emailListener timed out after 10ms while starting" });
    let event = "component_start_failed";
    assert_eq!(
        line,
        json!({ "time": null, "event": event, "name": "emailListener", "duration": 10.0, "error": error })
    );
}

#[tokio::test(start_paused = true)]
async fn a_listener_that_panics_halts_nothing_and_one_that_is_removed_hears_nothing() {
    let rig = Rig::new("[P]", "");
    let heard = Arc::new(AtomicUsize::new(0));
    let count = heard.clone();
    let listener = rig.system.listen(move |_: &Event| assert_ne!(count.fetch_add(1, SeqCst), 0));
    rig.system.start().await.unwrap();
    listener.remove();
    rig.system.stop().await.unwrap();
    rig.expect("BOOT(P) HALT(P)");
    assert_eq!(heard.load(SeqCst), 5);
}

#[tokio::test(start_paused = true)]
async fn thousands_of_components_start_and_stop_in_any_shape() {
    for shape in [Step::sequence, Step::parallel] as [fn(Vec<Component>) -> Step; 2] {
        let up = Arc::new(AtomicUsize::new(0));
        let component = |index| {
            let (started, stopped) = (up.clone(), up.clone());
            Component::new(format!("c{index}"))
                .start(move |_| std::future::ready(Ok(started.fetch_add(1, SeqCst))))
                .stop(move |_| {
                    stopped.fetch_sub(1, SeqCst);
                    async { Ok(()) }
                })
        };
        let system = System::builder().step(shape((0..5000).map(component).collect())).build().unwrap();
        assert_eq!(system.start().await.unwrap().names().len(), 5000);
        assert_eq!(up.load(SeqCst), 5000);
        assert!(system.readiness().await.ready);
        system.stop().await.unwrap();
        assert_eq!(up.load(SeqCst), 0);
    }
}
