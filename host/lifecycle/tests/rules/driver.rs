//! What a [`Driver`] is told, and when.

use std::future::pending;
use std::sync::Arc;

use cotillion_lifecycle::pool::{Route, VersionId, VersionSpec};
use cotillion_lifecycle::{
    Cause, Component, Context, Driver, Error, Instance, OnFailure, Step, System, Traffic, Value,
};
use futures::future::{BoxFuture, ok, ready};
use parking_lot::Mutex;

use crate::rig::{pass, settle};

#[derive(Clone, Default)]
struct Fake(Arc<Inner>);

#[derive(Default)]
struct Inner {
    log: Mutex<Vec<&'static str>>,
    context: Mutex<Option<Context>>,
    traffic: Mutex<Option<Traffic>>,
    port_taken: bool,
    endless_connection: bool,
}

impl Fake {
    fn note(&self, what: &'static str) {
        self.0.log.lock().push(what);
    }

    fn log(&self) -> String {
        std::mem::take(&mut *self.0.log.lock()).join(" ")
    }

    fn component(&self) -> Component {
        let spec = VersionSpec { id: VersionId::new(), instances: 1, queue_limit: 0, excluded: Arc::default() };
        Component::driven("api", &spec, Arc::new(self.clone())).on_failure(OnFailure::Restart)
    }

    fn is_leaving(&self) -> bool {
        self.0.traffic.lock().as_ref().unwrap().begin_request().is_leaving()
    }
}

impl Driver for Fake {
    fn start(&self, context: Context) -> BoxFuture<'static, Result<Arc<dyn Instance>, Error>> {
        self.note("start");
        *self.0.context.lock() = Some(context);
        Box::pin(ok(Arc::new(self.clone()) as _))
    }

    fn open(&self, traffic: Traffic) -> Result<(), Error> {
        self.note("listen");
        *self.0.traffic.lock() = Some(traffic);
        if self.0.port_taken { Err("the port is taken".into()) } else { Ok(()) }
    }

    fn close(&self) -> BoxFuture<'static, ()> {
        self.note("close");
        if self.0.endless_connection { Box::pin(pending()) } else { Box::pin(ready(())) }
    }

    fn cut(&self) {
        self.note("cut");
    }

    fn route(&self, route: Route) {
        self.note(match route {
            Route::Down => "down",
            Route::Open => "open",
            Route::Draining => "draining",
            Route::Paused(_) => "paused",
        });
    }
}

impl Instance for Fake {
    fn value(&self) -> Value {
        Arc::new(())
    }

    fn admit(&self) {
        self.note("admit");
    }

    fn close(&self) {
        self.note("close-instance");
    }

    fn stop(&self) -> BoxFuture<'static, Result<(), Error>> {
        self.note("stop");
        Box::pin(ok(()))
    }

    fn kill(&self) -> BoxFuture<'static, ()> {
        self.note("kill");
        Box::pin(ready(()))
    }
}

async fn started(component: Component) -> System {
    let system = System::builder().step(component).flip_window(crate::rig::ms(10)).build().unwrap();
    system.start().await.unwrap();
    system
}

#[tokio::test(start_paused = true)]
async fn listeners_open_last_outlive_instances_and_close_after_the_flip_window() {
    let fake = Fake::default();
    let system = started(fake.component()).await;
    assert_eq!(fake.log(), "open start listen admit");

    let context = fake.0.context.lock().clone().unwrap();
    context.report("trap".into(), Cause::DiedInCall);
    settle().await;
    assert_eq!(fake.log(), "kill start admit");
    system.restart_component("api").await.unwrap();
    assert_eq!(fake.log(), "draining stop open start admit");

    assert!(!fake.is_leaving());
    system.exit("test");
    pass(9).await;
    assert!(fake.is_leaving() && fake.log().is_empty());
    pass(1).await;
    assert_eq!(fake.log(), "close down stop");
}

#[tokio::test(start_paused = true)]
async fn a_listener_that_cannot_open_fails_the_start_and_the_instances_are_stopped() {
    let fake = Fake(Arc::new(Inner { port_taken: true, ..Inner::default() }));
    let system = System::builder().step(fake.component()).build().unwrap();
    assert_eq!(system.start().await.unwrap_err().to_string(), "the port is taken");
    assert_eq!(fake.log(), "open start listen stop down");
}

#[tokio::test(start_paused = true)]
async fn what_outlasts_the_drain_is_cut_and_a_component_with_no_stop_is_killed() {
    let fake = Fake(Arc::new(Inner { endless_connection: true, ..Inner::default() }));
    let system = started(fake.component().without_stop()).await;
    fake.log();
    system.stop().await.unwrap();
    assert_eq!(fake.log(), "close cut down kill");
}

#[tokio::test(start_paused = true)]
async fn a_replaced_version_leaves_the_traffic_alone_and_is_let_go() {
    let (old, new) = (Fake::default(), Fake::default());
    let system = started(old.component()).await;
    let _request = old.0.traffic.lock().as_ref().unwrap().begin_request();
    old.log();
    system.reload(Step::from(new.component()), || {}).await.unwrap();
    assert_eq!(old.log(), "draining close down stop");
    assert_eq!(system.status().components[0].in_flight_requests, 1);
    assert!(!new.is_leaving());
    assert_eq!(Arc::strong_count(&old.0), 1);
}

#[tokio::test(start_paused = true)]
async fn a_renewal_is_announced_once_the_old_instance_takes_no_more_callers() {
    let fake = Fake::default();
    let (system, listening) = (started(fake.component()).await, fake.clone());
    let _listener = system.listen(move |_| listening.note("event"));
    fake.log();

    let context = fake.0.context.lock().clone().unwrap();
    context.report("it is worn".into(), Cause::Worn);
    settle().await;
    assert_eq!(fake.log(), "start admit close-instance event stop");
}
