//! A component: its name, its queue and its versions, and the one way by which a call enters it.

mod call;
mod driver;
mod error;
mod inline;

use std::sync::{Arc, OnceLock, Weak};
use std::time::SystemTime;

use cotillion_lifecycle::pool::Pool;
use cotillion_lifecycle::{Error, Traffic, Value};
use futures::future::BoxFuture;
use parking_lot::{Mutex, RwLock};

pub(crate) use call::{Target, answer, enter, run};
pub use error::CallError;
pub(crate) use error::Unanswered;
pub(crate) use inline::Inline;

use crate::instance::{Definition, Instance, Permits};
use crate::telemetry::{Counters, Stats, Trace};

/// What belongs to a component's name, whichever version is serving.
#[derive(Default)]
pub(crate) struct Component {
    pub pool: Arc<Pool<Instance>>,
    pub counters: Arc<Counters>,
    pub permits: Arc<Permits>,
    /// Counts its requests, once it has started.
    pub traffic: OnceLock<Traffic>,
    serving: RwLock<Weak<Definition>>,
    /// When that version began to serve.
    since: Mutex<Option<SystemTime>>,
}

impl Component {
    /// The newest version that has begun to serve.
    pub fn serving(&self) -> Option<Arc<Definition>> {
        self.serving.read().upgrade()
    }

    /// Whether a newer version than this is serving.
    pub fn has_passed(&self, definition: &Definition) -> bool {
        let serving = self.serving.read();
        !std::ptr::eq(serving.as_ptr(), definition)
            && serving.upgrade().is_some_and(|it| it.spec.id > definition.spec.id)
    }

    fn serve(&self, definition: &Arc<Definition>) {
        if !self.has_passed(definition) && self.serving.read().as_ptr() != Arc::as_ptr(definition) {
            *self.serving.write() = Arc::downgrade(definition);
            *self.since.lock() = Some(SystemTime::now());
        }
    }

    pub fn stats(&self, name: &str) -> Stats {
        let mut busy: Vec<_> = self.pool.instances().iter().flat_map(|instance| instance.busy()).collect();
        busy.sort_by_key(|busy| std::cmp::Reverse(busy.elapsed));
        let version = self.serving().map(|it| it.blueprint.planned.sha256.clone()).zip(*self.since.lock());
        self.counters.read(name, self.pool.queue_depth(), busy, version)
    }
}

/// One version of a component.
#[derive(Clone)]
pub(crate) struct Version {
    pub component: Arc<Component>,
    pub definition: Arc<Definition>,
    pub triggers: Arc<[Box<dyn Trigger>]>,
    /// What later native components get from its start.
    pub value: Value,
}

/// The seam for whatever calls guests. It has one for each version that it calls, and is told of that version's life.
pub(crate) trait Trigger: Send + Sync + 'static {
    /// Its part of an instance's start.
    fn start<'a>(&'a self, _instance: &'a Instance, _trace: Trace) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async { Ok(()) })
    }

    /// The instance may take calls from now on.
    fn admit(&self, _instance: &Arc<Instance>) {}

    /// Its part of an instance's stop, once nothing else is in it. After an error the instance stays up, unless it has died.
    fn stop<'a>(&'a self, _instance: &'a Instance, _trace: Trace) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async { Ok(()) })
    }

    /// Opens its listeners, which outlive the instances.
    fn open(&self, _version: &Version, _traffic: &Traffic) -> Result<(), Error> {
        Ok(())
    }

    /// The version has begun to serve, alone or with the others of its reload.
    fn serve(&self) {}

    /// Closes its listeners. The future waits for their connections, and dropping it cuts them.
    fn close(&self) -> Option<BoxFuture<'static, ()>> {
        None
    }

    /// Ends the calls that have outlasted the version's drain.
    fn cut(&self) {}
}
