//! What lasts as long as the process: the host, once it has loaded, and all that reads its events.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use cotillion_lifecycle::{Event, System};
use cotillion_runtime::{Host, Loader, Manifest};
use tokio::sync::Notify;

use super::events::EventFile;
use super::metrics::History;
use super::narrate::narrate;
use super::timeline::Timeline;
use super::traces::Traces;
use super::waits::Waits;
use super::watch::Watcher;
use super::{Args, systemd};
use crate::failure::Failure;
use crate::load;
use crate::log::Log;

pub struct Process {
    pub args: Args,
    pub name: String,
    /// The names in the first manifest, which stand in for the system while it loads.
    pub first_components: Vec<String>,
    pub began: Instant,
    pub log: Log,
    pub events: Option<EventFile>,
    pub history: History,
    pub waits: Arc<Waits>,
    pub watcher: Option<Watcher>,
    pub reload_wanted: Notify,
    timeline: Option<Timeline>,
    traces: Option<Traces>,
    host: OnceLock<Host>,
}

impl Process {
    pub fn new(args: Args, manifest: &Manifest, log: &Log) -> Result<Self, Failure> {
        Ok(Self {
            name: manifest.name.clone(),
            first_components: manifest.components.keys().cloned().collect(),
            began: Instant::now(),
            log: log.clone(),
            traces: Traces::from_environment(&manifest.name)?,
            events: args.events.as_deref().map(EventFile::open).transpose()?,
            timeline: args.timeline.as_deref().map(Timeline::create).transpose()?,
            history: History::default(),
            waits: Arc::new(Waits::new(manifest)),
            watcher: args.watch.then(Watcher::default).inspect(|watcher| watcher.add(manifest)),
            reload_wanted: Notify::new(),
            host: OnceLock::new(),
            args,
        })
    }

    pub fn loader(&self) -> Loader {
        let (log, waits) = (self.log.clone(), self.waits.clone());
        load::loader(&self.args.cache, &self.log).traced(self.traces.is_some()).on_progress(move |progress| {
            waits.see(progress);
            load::show(progress, &log);
        })
    }

    /// Takes the host that has loaded, and follows its events from now on.
    pub fn adopt(self: &Arc<Self>, host: Host) -> System {
        let (process, system) = (self.clone(), host.system().clone());
        self.log.clear_activities();
        system.listen(move |event| process.see(event));
        _ = self.host.set(host);
        system
    }

    /// `None` while it loads.
    pub fn host(&self) -> Option<&Host> {
        self.host.get()
    }

    pub fn system(&self) -> Option<&System> {
        self.host().map(Host::system)
    }

    pub fn see(&self, event: &Event) {
        self.history.see(event);
        self.timeline.iter().for_each(|timeline| timeline.see(event));
        self.waits.expect_some();
        narrate(event);
        self.events.iter().for_each(|file| file.write(event));
        systemd::see(event, || self.system().is_some_and(System::is_exiting));
    }

    /// Writes out whatever is still held. Each step has a limit.
    pub fn close(&self) {
        self.timeline.iter().for_each(|timeline| timeline.save(&self.name));
        self.events.iter().for_each(EventFile::close);
        self.traces.iter().for_each(Traces::close);
    }
}
