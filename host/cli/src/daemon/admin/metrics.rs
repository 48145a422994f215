//! `/metrics`. Nothing is kept for it on the path of a call: each scrape reads the host's own counters.

use cotillion_lifecycle::{ComponentState, ComponentStatus, Status, SystemState};
use cotillion_runtime::{Busy, Stats};

use super::prometheus::Sample::{self, Counter, Gauge, Histogram, Seconds, TotalSeconds};
use super::prometheus::Scrape;
use crate::daemon::process::Process;
use crate::telemetry::event_file::EventFile;
use crate::telemetry::event_metrics::{EventMetrics, Record};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub fn render(process: &Process) -> String {
    let mut scrape = Scrape::default();
    let events = process.event_metrics.lock().clone();
    add_process(&mut scrape, process, &events);
    if let Some(host) = process.host() {
        let status = host.system().status();
        add_health(&mut scrape, &status);
        add_lifecycle(&mut scrape, &status.components, &events);
        add_traffic(&mut scrape, &host.stats(), process);
        let sets = status.components.iter().filter_map(|it| Some((it.name.as_str(), host.plugins(&it.name)?.census())));
        let members = sets.flat_map(|(set, counts)| {
            counts.map(|(state, count)| ([("component", set), ("state", state.as_str())], Gauge(count)))
        });
        scrape.add("members", "The members of a plugin set that are in each state", members);
    }
    scrape.encode()
}

fn add_process(scrape: &mut Scrape, process: &Process, events: &EventMetrics) {
    use SystemState::*;
    let state = process.system().map_or(Starting, |system| system.state());
    let states =
        [Starting, Ready, Draining, Stopped].map(|it| ([("state", it.as_str())], Gauge(u64::from(it == state))));
    scrape.add("system_state", "1 for the state that the system is in", states);
    let version = [("version", env!("CARGO_PKG_VERSION")), ("system", &process.name)];
    scrape.add("build_info", "The host's version and the system's name", [(version, Gauge(1))]);

    let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
    let dropped = process.events.as_ref().map_or(0, EventFile::dropped);
    let Record { start, stop, failed_reloads, .. } = events.system;
    let mut add = |name, help, sample: Option<Sample>| scrape.add(name, help, sample.map(|sample| ([], sample)));
    add("uptime_seconds", "Time since the process began", Some(Seconds(process.began.elapsed())));
    add("system_start_duration_seconds", "How long the system's last start took", start.map(Seconds));
    add("system_stop_duration_seconds", "How long the system's last stop took", stop.map(Seconds));
    add("system_reload_failures", "Errors in reloads, of the manifest or a component", Some(Counter(failed_reloads)));
    add("tasks", "Tasks alive in the host", Some(Gauge(tasks as u64)));
    add("dropped_events", "Events that could not be written to --events, or not in time", Some(Counter(dropped)));
}

fn add_health(scrape: &mut Scrape, status: &Status) {
    scrape.add(
        "ready",
        "1 if the system should get traffic, going by its latest checks",
        [([], Gauge(status.ready.into()))],
    );
    let kinds = [("readiness", &status.readiness_checks), ("liveness", &status.liveness_checks)];
    let checks = kinds.into_iter().flat_map(|(kind, checks)| {
        checks
            .iter()
            .map(move |it| ([("component", &*it.component), ("kind", kind), ("check", &it.name)], Gauge(it.ok.into())))
    });
    scrape.add("check_ok", "1 if the latest run of the check passed", checks);
}

fn add_lifecycle(scrape: &mut Scrape, components: &[ComponentStatus], events: &EventMetrics) {
    use ComponentState::*;
    let states = components.iter().flat_map(|it| {
        [Stopped, Starting, Running, Restarting, Stopping, Failed].map(|state| {
            ([("component", it.name.as_str()), ("state", state.as_str())], Gauge(u64::from(it.state == state)))
        })
    });
    scrape.add("state", "1 for the state that the component is in", states);

    let mut add = |name, help, sample: &dyn Fn(&ComponentStatus) -> Option<Sample>| {
        let samples = components.iter().filter_map(|it| Some(([("component", it.name.as_str())], sample(it)?)));
        scrape.add(name, help, samples);
    };
    let record = |it: &ComponentStatus| events.components.get(&it.name).copied().unwrap_or_default();
    add("instances", "Instances that are up", &|it| Some(Gauge(it.instances.into())));
    add("desired_instances", "Instances that it should have", &|it| Some(Gauge(it.desired_instances.into())));
    add("start_duration_seconds", "How long its last good start took", &|it| record(it).start.map(Seconds));
    add("stop_duration_seconds", "How long its last stop took", &|it| record(it).stop.map(Seconds));
    add("failures", "Failed starts, and failures after a start", &|it| Some(Counter(record(it).failures)));
    add("restarts", "Restarts of it or of one of its instances", &|it| Some(Counter(it.restarts)));
    add("reloads", "New versions that took over", &|it| Some(Counter(record(it).reloads)));
    add("reload_failures", "New versions that could not take over", &|it| Some(Counter(record(it).failed_reloads)));
    add("requests_in_flight", "Requests being handled", &|it| Some(Gauge(it.in_flight_requests as u64)));
}

fn add_traffic(scrape: &mut Scrape, components: &[Stats], process: &Process) {
    let served = || components.iter().filter(|it| it.requests.count > 0);
    let responses = served().flat_map(|it| {
        let classes = ["1xx", "2xx", "3xx", "4xx", "5xx"].into_iter().zip(it.responses);
        classes.map(|(class, count)| ([("component", it.name.as_str()), ("status", class)], Counter(count)))
    });
    scrape.add("requests", "HTTP requests, by the class of their status", responses);
    let requests = served().map(|it| ([("component", it.name.as_str())], Histogram(it.requests.clone())));
    scrape.add("request_duration_seconds", "Time from a request to its response head", requests);
    let called = components.iter().filter(|it| it.calls.count > 0);
    let calls = called.map(|it| ([("component", it.name.as_str())], Histogram(it.calls.clone())));
    scrape.add("call_duration_seconds", "Time of calls to it, with their wait in the queue", calls);

    let mut add = |name, help, sample: &dyn Fn(&Stats) -> Sample| {
        scrape.add(name, help, components.iter().map(|it| ([("component", it.name.as_str())], sample(it))));
    };
    let unread = process.log.dropped();
    add("calls", "Calls to it, by handle or by link", &|it| Counter(it.calls.count));
    add("unanswered_calls", "Calls that it could not answer", &|it| Counter(it.unanswered_calls));
    add("queue_depth", "Callers waiting for an instance", &|it| Gauge(it.queue_depth));
    add("kills", "Instances that the host ended in the middle of a call", &|it| Counter(it.kills));
    add("memory_bytes", "Memories and tables of all its instances", &|it| Gauge(it.memory));
    add("cpu_seconds", "CPU time of all its instances", &|it| TotalSeconds(it.cpu));
    let longest = |it: &Stats, counts: fn(&&Busy) -> bool| {
        Seconds(it.busy.iter().find(counts).map(|it| it.elapsed).unwrap_or_default())
    };
    add("work_seconds", "How long its oldest unit of work in progress has run", &|it| longest(it, |busy| busy.is_work));
    add("busy_seconds", "The age of its oldest call or reservation", &|it| longest(it, |busy| !busy.is_work));
    add("dropped_log_lines", "Lines over limits.log-rate, or that stderr's reader was too slow for", &|it| {
        Counter(it.dropped_lines + unread.get(&it.name).unwrap_or(&0))
    });
}
