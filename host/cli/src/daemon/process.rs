//! The state that the daemon's tasks share: the host, once it has loaded, and the consumers of its events.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use cotillion_lifecycle::{Event, EventKind, System, SystemState};
use cotillion_runtime::{Diagnostic, Host, Loader, Manifest, Progress};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::args::Args;
use super::watch::Watcher;
use crate::load;
use crate::output::log::Log;
use crate::telemetry::{
    event_file::EventFile,
    event_log::{log_event, repeatable_size},
    event_metrics::EventMetrics,
};
use crate::telemetry::{systemd, timeline::Timeline, traces::Traces};

pub struct Process {
    pub args: Args,
    pub name: String,
    /// The names in the first manifest, which stand in for the system while it loads.
    pub initial_components: Vec<String>,
    pub began: Instant,
    pub log: Log,
    pub events: Option<EventFile>,
    pub event_metrics: Mutex<EventMetrics>,
    /// The first component to name each file, until that file has loaded.
    pub loading: Mutex<Vec<String>>,
    /// Is notified when something begins that may take long, so that an idle host needs no timer.
    pub activity: Notify,
    pub watcher: Option<Watcher>,
    pub reload_requested: Notify,
    /// The latest `component_reload_failed`, until a reload succeeds.
    pub reload_failure: Mutex<Option<Event>>,
    timeline: Option<Timeline>,
    traces: Option<Traces>,
    host: OnceLock<Host>,
}

impl Process {
    pub fn new(args: Args, manifest: &Manifest, log: &Log) -> Result<Self, Diagnostic> {
        let mut files = HashSet::new();
        let loading =
            manifest.components.values().filter(|it| it.settings.set().is_none() && files.insert(&it.settings.wasm));
        Ok(Self {
            name: manifest.name.clone(),
            initial_components: manifest.components.keys().cloned().collect(),
            began: Instant::now(),
            log: log.clone(),
            traces: Traces::from_environment(&manifest.name)?,
            events: args.events.as_deref().map(EventFile::open).transpose()?,
            timeline: args.timeline.as_deref().map(Timeline::create).transpose()?,
            event_metrics: Mutex::default(),
            loading: Mutex::new(loading.map(|it| it.name.clone()).collect()),
            activity: Notify::new(),
            watcher: args.watch.then(Watcher::default).inspect(|watcher| {
                watcher.add(manifest);
                watcher.add_files(args.system.variables.env_file.iter());
            }),
            reload_requested: Notify::new(),
            reload_failure: Mutex::new(None),
            host: OnceLock::new(),
            args,
        })
    }

    pub fn loader(self: &Arc<Self>) -> Loader {
        let process = self.clone();
        load::loader(&self.args.system.cache, &self.log).traced(self.traces.is_some()).on_progress(move |progress| {
            if let Progress::Compiled { component, .. } = progress {
                process.loading.lock().retain(|name| name != component);
            }
            load::show_progress(progress, &process.log);
        })
    }

    /// Takes the host that has loaded, and follows its events from now on.
    pub fn set_host(self: &Arc<Self>, host: Host) -> System {
        let (process, system) = (self.clone(), host.system().clone());
        self.log.clear_activities();
        system.listen(move |event| process.on_event(event));
        _ = self.host.set(host);
        system
    }

    /// Returns `None` while the system loads.
    pub fn host(&self) -> Option<&Host> {
        self.host.get()
    }

    pub fn system(&self) -> Option<&System> {
        self.host().map(Host::system)
    }

    /// Whether the system is loading, is live, or was stopped on purpose.
    pub async fn is_healthy(&self) -> bool {
        let Some(system) = self.system() else { return true };
        system.state() == SystemState::Stopped || system.liveness().await.live
    }

    pub fn on_event(&self, event: &Event) {
        let is_set = |name: &&str| self.host().is_some_and(|host| host.plugins(name).is_some());
        let set = event.name.split_once('/').map(|(set, _)| set).filter(is_set);
        self.event_metrics.lock().on_event(event, set);
        if set.is_none() {
            self.timeline.iter().for_each(|timeline| timeline.on_event(event));
            self.activity.notify_one();
            if matches!(event.kind, EventKind::ComponentReloadFailed { .. }) {
                *self.reload_failure.lock() = Some(event.clone());
            }
        }
        if repeatable_size(event).zip(self.host()).is_none_or(|(bytes, host)| host.may_log(&event.name, bytes)) {
            let has_tls = |host: &Host| host.plan().manifest().listeners.get(&event.name).map(|it| it.tls.is_some());
            log_event(event, || self.host().and_then(has_tls).unwrap_or(false));
        }
        self.events.iter().for_each(|file| file.write(event));
        systemd::on_event(event, || self.system().is_some_and(System::is_exiting));
    }

    /// Writes out whatever is still held. Each step has a timeout.
    pub fn close(&self) {
        self.timeline.iter().for_each(|timeline| timeline.save(&self.name));
        self.events.iter().for_each(EventFile::close);
        self.traces.iter().for_each(Traces::close);
    }
}
