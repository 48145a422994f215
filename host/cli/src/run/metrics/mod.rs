//! `/metrics`. Nothing is kept for it on the path of a call: each scrape reads the host's own counters.

mod history;
mod page;

use std::time::Duration;

use cotillion_lifecycle::{ComponentState, ComponentStatus, SystemState};
use cotillion_runtime::Stats;

use super::Process;
use super::events::EventFile;
use history::Figures;
pub use history::History;
use page::{Page, Sample};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub fn render(process: &Process) -> String {
    let mut page = Page::default();
    let figures = process.history.figures();
    of_process(&mut page, process, &figures);
    if let Some(host) = process.host() {
        of_lifecycle(&mut page, &host.system().status().components, &figures);
        of_traffic(&mut page, &host.stats(), process);
    }
    page.encode()
}

fn of_process(page: &mut Page, process: &Process, figures: &Figures) {
    use SystemState::*;
    let state = process.system().map_or(Starting, |system| system.state());
    let states = [Starting, Ready, Draining, Stopped].map(|it| ([("state", it.as_str())], Sample::gauge(it == state)));
    page.add("system_state", "1 for the state that the system is in", states);
    let version = [("version", env!("CARGO_PKG_VERSION")), ("system", &process.name)];
    page.add("build_info", "The host's version and the system's name", [(version, Sample::gauge(true))]);

    let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
    let dropped = process.events.as_ref().map_or(0, EventFile::dropped);
    for (name, help, sample) in [
        ("uptime_seconds", "Time since the process began", Some(Sample::Seconds(process.began.elapsed()))),
        (
            "system_start_duration_seconds",
            "How long the system's last start took",
            figures.system.start.map(Sample::Seconds),
        ),
        (
            "system_stop_duration_seconds",
            "How long the system's last stop took",
            figures.system.stop.map(Sample::Seconds),
        ),
        (
            "system_reload_failures",
            "Errors in reloads, of the manifest or a component",
            Some(Sample::Counter(figures.system.failed_reloads)),
        ),
        ("tasks", "Tasks alive in the host", Some(Sample::Gauge(tasks as u64))),
        ("dropped_events", "Events that the reader of --events was too slow for", Some(Sample::Counter(dropped))),
    ] {
        page.add(name, help, sample.map(|sample| ([], sample)));
    }
}

fn of_lifecycle(page: &mut Page, components: &[ComponentStatus], figures: &Figures) {
    use ComponentState::*;
    let states = components.iter().flat_map(|it| {
        [Stopped, Starting, Running, Restarting, Stopping, Failed].map(|state| {
            ([("component", it.name.as_str()), ("state", state.as_str())], Sample::gauge(it.state == state))
        })
    });
    page.add("state", "1 for the state that the component is in", states);

    let mut add = |name, help, sample: &dyn Fn(&ComponentStatus) -> Option<Sample>| {
        page.add(name, help, components.iter().filter_map(|it| Some(([("component", it.name.as_str())], sample(it)?))));
    };
    let record = |it: &ComponentStatus| figures.components.get(&it.name).copied().unwrap_or_default();
    let seconds = |time: Option<Duration>| time.map(Sample::Seconds);
    add("instances", "Instances that are up", &|it| Some(Sample::gauge(it.instances)));
    add("desired_instances", "Instances that it should have", &|it| Some(Sample::gauge(it.desired_instances)));
    add("start_duration_seconds", "How long its last good start took", &|it| seconds(record(it).start));
    add("stop_duration_seconds", "How long its last stop took", &|it| seconds(record(it).stop));
    add("failures", "Failed starts, and failures after a start", &|it| Some(Sample::Counter(record(it).failures)));
    add("restarts", "Restarts of it or of one of its instances", &|it| Some(Sample::Counter(it.restarts)));
    add("reloads", "New versions that took over", &|it| Some(Sample::Counter(record(it).reloads)));
    add("reload_failures", "New versions that could not take over", &|it| {
        Some(Sample::Counter(record(it).failed_reloads))
    });
    add("requests_in_flight", "Requests being handled", &|it| Some(Sample::Gauge(it.in_flight_requests as u64)));
}

fn of_traffic(page: &mut Page, components: &[Stats], process: &Process) {
    let served = || components.iter().filter(|it| it.requests.count > 0);
    let responses = served().flat_map(|it| {
        let classes = ["1xx", "2xx", "3xx", "4xx", "5xx"].into_iter().zip(it.responses);
        classes.map(|(class, count)| ([("component", it.name.as_str()), ("status", class)], Sample::Counter(count)))
    });
    page.add("requests", "HTTP requests, by the class of their status", responses);
    let requests = served().map(|it| ([("component", it.name.as_str())], Sample::Histogram(it.requests.clone())));
    page.add("request_duration_seconds", "Time from a request to its response head", requests);
    let called = components.iter().filter(|it| it.calls.count > 0);
    let calls = called.map(|it| ([("component", it.name.as_str())], Sample::Histogram(it.calls.clone())));
    page.add("call_duration_seconds", "Time of calls to it, with their wait in the queue", calls);

    let mut add = |name, help, sample: &dyn Fn(&Stats) -> Sample| {
        page.add(name, help, components.iter().map(|it| ([("component", it.name.as_str())], sample(it))));
    };
    let unread = process.log.dropped();
    add("calls", "Calls to it, by handle or by link", &|it| Sample::Counter(it.calls.count));
    add("unanswered_calls", "Calls that it could not answer", &|it| Sample::Counter(it.unanswered_calls));
    add("queue_depth", "Callers waiting for an instance", &|it| Sample::Gauge(it.queue_depth));
    add("kills", "Instances that the host ended in the middle of a call", &|it| Sample::Counter(it.kills));
    add("memory_bytes", "Memories and tables of all its instances", &|it| Sample::Gauge(it.memory));
    add("dropped_log_lines", "Lines over limits.log-rate, or that stderr's reader was too slow for", &|it| {
        Sample::Counter(it.dropped_lines + unread.get(&it.name).unwrap_or(&0))
    });
}
