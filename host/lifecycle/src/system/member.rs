//! The live side of one version of a component: its driver, instances, value and hooks.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

use super::engine::Engine;
use super::hooks::Hooks;
use super::scope::tracker;
use super::{Context, Driver, Instance, Traffic, Value};
use crate::machine::{Dependency, Input, InstanceId};
use crate::pool::VersionId;
use crate::{Error, ErrorKind};

pub(super) struct Member {
    pub id: VersionId,
    pub name: String,
    pub driver: Arc<dyn Driver>,
    /// Shared by every version of the component.
    pub traffic: Traffic,
    /// The requests that this version's instances began by themselves.
    pub requests: TaskTracker,
    pub engine: Weak<Engine>,
    /// No component's code runs under it, nor is any of their values dropped.
    pub live: Mutex<Live>,
    /// A native value is the resource itself, which a replacement may need to acquire again.
    drops_value: bool,
    is_listening: AtomicBool,
}

#[derive(Default)]
pub(super) struct Live {
    pub hooks: Hooks,
    /// By index, from before each one's start until it has stopped or been killed.
    instances: BTreeMap<u32, Running>,
    value: Option<Value>,
    /// What the machine has been told, so that it is not told again at every call.
    dependencies: HashMap<String, Dependency>,
}

struct Running {
    context: Context,
    started: Option<(Arc<dyn Instance>, Value)>,
    is_admitted: bool,
}

impl Live {
    fn get(&mut self, id: InstanceId) -> Option<&mut Running> {
        self.instances.get_mut(&id.index).filter(|running| running.context.0.id == id)
    }

    pub fn has(&mut self, context: &Context) -> bool {
        self.get(context.0.id).is_some()
    }

    pub fn is_serving(&self, index: u32) -> bool {
        self.instances.get(&index).is_some_and(|it| it.is_admitted && !it.context.0.stop.has_fired())
    }
}

impl Member {
    pub fn new(
        id: VersionId,
        driver: Arc<dyn Driver>,
        drops_value: bool,
        traffic: Traffic,
        engine: Weak<Engine>,
    ) -> Self {
        let (name, requests, (live, is_listening)) = (traffic.name().to_owned(), tracker(), Default::default());
        Self { id, name, driver, traffic, requests, engine, live, drops_value, is_listening }
    }

    pub fn tell(&self, input: Input) {
        self.engine.upgrade().inspect(|engine| engine.handle(input));
    }

    pub fn value(&self) -> Option<Value> {
        self.live.lock().value.clone()
    }

    pub fn context(&self, id: InstanceId) -> Option<Context> {
        self.live.lock().get(id).map(|running| running.context.clone())
    }

    /// The instances that take calls, or with `all` every one.
    pub fn contexts(&self, all: bool) -> Vec<Context> {
        let live = self.live.lock();
        live.instances
            .iter()
            .filter(|(index, _)| all || live.is_serving(**index))
            .map(|(_, it)| it.context.clone())
            .collect()
    }

    pub fn depend_on(&self, name: &str, how: Dependency) {
        let mut live = self.live.lock();
        if live.dependencies.get(name).is_none_or(|known| *known < how) {
            live.dependencies.insert(name.to_owned(), how);
            drop(live);
            self.tell(Input::Depends(self.id, name.to_owned(), how));
        }
    }

    /// Forgets what the last life of the system left.
    pub fn reset(&self) {
        self.traffic.set_leaving(false);
        let mut live = self.live.lock();
        live.dependencies.clear();
        let _value = live.value.take();
        drop(live);
    }

    pub fn start(self: &Arc<Self>, context: Context) {
        let (this, id) = (self.clone(), context.0.id);
        self.live
            .lock()
            .instances
            .insert(id.index, Running { context: context.clone(), started: None, is_admitted: false });
        let (driver, own) = (self.driver.clone(), context.clone());
        context.0.calls.spawn(async move { driver.start(own).await }, move |result| {
            let result = result.map(|instance| {
                let started = (instance.clone(), instance.value());
                if let Some(running) = this.live.lock().get(id) {
                    running.started = Some(started);
                }
            });
            this.tell(Input::Started(id, result));
        });
    }

    pub fn admit(&self, id: InstanceId) {
        let mut live = self.live.lock();
        let Some(Running { started: Some((instance, value)), is_admitted, .. }) = live.get(id) else { return };
        *is_admitted = true;
        let (instance, value) = (instance.clone(), value.clone());
        let _earlier = live.value.replace(value);
        drop(live);
        instance.admit();
    }

    pub fn started(&self, id: InstanceId) -> Option<(Context, Arc<dyn Instance>)> {
        self.live.lock().get(id).and_then(|it| Some((it.context.clone(), it.started.as_ref()?.0.clone())))
    }

    pub fn stop(self: &Arc<Self>, id: InstanceId) {
        let Some((context, instance)) = self.started(id) else { return };
        context.0.stop.fire(Error::new(ErrorKind::Abort, "The component is stopping"));
        let (this, own) = (self.clone(), context.clone());
        let stop = async move {
            own.0.work.idle().await;
            let result = instance.stop().await;
            if result.is_ok() {
                own.0.work.kill().await;
            }
            Ok((result, instance.is_alive()))
        };
        context.0.calls.spawn(stop, move |stopped| {
            let (result, lives) = stopped.unwrap_or_else(|panic| (Err(panic), true));
            drop(result.is_ok().then(|| this.remove(id)));
            this.tell(Input::Stopped { instance: id, result, lives });
        });
    }

    /// The future resolves when none of the instance's code is executing.
    pub fn kill(self: &Arc<Self>, id: InstanceId) -> impl Future<Output = ()> + use<> {
        let (this, context) = (self.clone(), self.context(id));
        let ending = context.map(|context| {
            context.0.stop.fire(Error::new(ErrorKind::Abort, "The instance was killed"));
            let started = self.live.lock().get(id).and_then(|running| running.started.clone());
            let ending = futures::future::join(context.0.calls.kill(), context.0.work.kill());
            (ending, started.map(|(instance, _)| instance.kill()).ok_or_else(|| self.driver.preempt()))
        });
        async move {
            let Some((tasks, driver)) = ending else { return };
            tasks.await;
            // A start may have returned an instance just as it was killed.
            let started = this.remove(id).and_then(|running| running.started);
            if let Some(killed) = driver.ok().or_else(|| started.map(|(instance, _)| instance.kill())) {
                killed.await;
            }
        }
    }

    fn remove(&self, id: InstanceId) -> Option<Running> {
        let mut live = self.live.lock();
        live.get(id)?;
        let (running, _hooks) = (live.instances.remove(&id.index)?, live.hooks.remove_instance(id.index));
        let is_shown = |(_, value): &(_, Value)| live.value.as_ref().is_some_and(|shown| Arc::ptr_eq(shown, value));
        if self.drops_value && running.started.as_ref().is_some_and(is_shown) {
            let other = live.instances.values().filter(|it| it.is_admitted).find_map(|it| it.started.as_ref());
            live.value = other.map(|(_, value)| value.clone());
        }
        drop(live);
        Some(running)
    }

    pub fn open(&self) -> Result<(), Error> {
        if !self.is_listening.load(Relaxed) {
            self.driver.open(self.traffic.clone())?;
            self.is_listening.store(true, Relaxed);
        }
        Ok(())
    }

    /// Closes its listeners, if they are open. The future waits for their connections.
    pub fn close(&self) -> Option<BoxFuture<'static, ()>> {
        self.is_listening.swap(false, Relaxed).then(|| self.driver.close())
    }
}
