//! What the process costs to start, to keep and to stop.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, thread};

use cotillion_test_support::http::Request;
use cotillion_test_support::{Host, Project, Signal, guest};
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

use crate::measure::Target::AtMost;
use crate::measure::{Measure, Samples, Unit, rounded};
use crate::peers::{self, Server, hyper::HELLO};
use crate::rig::Rig;

pub fn start(rig: &Rig) -> Vec<Measure> {
    let (distinct, shared) = (distinct(rig), sequence(rig, 10));
    let time_distinct = || launch(&distinct).1;
    let time_shared = || launch(&shared).1;
    let time_serve = || {
        let command = peers::wasmtime_serve(rig, "bench-hello", &[]).unwrap();
        let began = Instant::now();
        let server = Server::peer(&shared, command);
        assert_eq!(Request::get(server.address, "/").send().expect_ok(), HELLO);
        began.elapsed().as_secs_f64()
    };
    let mut contenders: Vec<&dyn Fn() -> f64> = vec![&time_distinct, &time_shared];
    if rig.wasmtime().is_some() {
        contenders.push(&time_serve);
    }
    for fill_cache in &contenders {
        fill_cache();
    }

    let results = rig.alternate(&contenders, |time| [typical(rig, time)]);
    let serve = results.get(2).map(|[serve]| serve);
    let titles = ["Start to ready, ten components from ten files", "Start to ready, ten components from one file"];
    let measure = |(title, [host]): (_, &[Samples; 1])| {
        Measure::new(title, Unit::Seconds, host).beside("`wasmtime serve`, one", serve, AtMost(1.0))
    };
    titles.into_iter().zip(&results).map(measure).collect()
}

pub fn stop(rig: &Rig) -> Vec<Measure> {
    let project = distinct(rig);
    let time = || {
        let mut host = project.start();
        // Long enough for its threads to go to sleep.
        thread::sleep(Duration::from_millis(50));
        let pid = Pid::from_raw(host.pid().try_into().unwrap()).unwrap();
        let began = Instant::now();
        host.signal(Signal::TERM);
        // `wait_exit` polls, which is too coarse.
        waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).unwrap();
        let seconds = began.elapsed().as_secs_f64();
        assert_eq!(host.wait_exit(), 0);
        seconds
    };
    let [seconds] = rig.repeat(|| [typical(rig, time)]);
    vec![Measure::new("SIGTERM to exit, ten components", Unit::Seconds, &seconds).at_most(10e-3)]
}

pub fn scale(rig: &Rig) -> Vec<Measure> {
    let counts = rig.size([1_000, 5_000], [10, 50]);
    let one = sequence(rig, 1);
    // The first start may compile, which takes memory.
    one.start();
    let base = one.start().usage().resident_kib;

    let results = rig.alternate(&counts.map(|count| (count, sequence(rig, count))), |(count, project)| {
        let (host, seconds) = launch(project);
        assert_eq!(host.events_like("component_start_succeeded").len(), *count);
        let resident = host.usage().resident_kib;
        [seconds, resident as f64, resident.saturating_sub(base) as f64 / (count - 1) as f64]
    });
    let [[time, memory, each], [more_time, more_memory, _]] = &results[..] else { unreachable!() };
    let [some, more] = counts.map(|count| format!("{} components", rounded(count as f64)));
    vec![
        Measure::new(format!("Start to ready, {some}"), Unit::Seconds, time).at_most(0.3),
        Measure::new(format!("Memory for each of {some}"), Unit::KiB, each).at_most(150.0),
        Measure::new(format!("Start to ready, {more}"), Unit::Seconds, more_time).beside(&some, time, AtMost(6.0)),
        Measure::new(format!("Memory, {more}"), Unit::KiB, more_memory).beside(&some, memory, AtMost(6.0)),
    ]
}

pub fn idle(rig: &Rig) -> Vec<Measure> {
    let listeners = r#"
        [components.api]
        wasm = "bench_hello.wasm"
        listen = "127.0.0.1:0"
        instances = 8

        [admin]
        listen = "127.0.0.1:0"
    "#;
    let host = rig.project(&(tables(9, |_| "plain.wasm".to_owned()) + listeners)).start();
    assert_eq!(host.get("api", "/").expect_ok(), HELLO);
    let window = rig.size(Duration::from_secs(3), Duration::from_millis(100));
    let [share] = rig.repeat(|| {
        let before = nanoseconds_run(&host);
        thread::sleep(window);
        let after = nanoseconds_run(&host);
        let spent: u64 = after.iter().map(|(thread, total)| total - before.get(thread).unwrap_or(&0)).sum();
        [Duration::from_nanos(spent).div_duration_f64(window)]
    });
    vec![Measure::new("Share of a core while idle, ten components", Unit::Core, &share).at_most(0.001)]
}

/// For each thread. The process's own total counts in steps of 10 ms, which would hide the target.
fn nanoseconds_run(host: &Host) -> HashMap<PathBuf, u64> {
    let threads = fs::read_dir(format!("/proc/{}/task", host.pid())).unwrap().map(|entry| entry.unwrap().path());
    let read = |thread: PathBuf| {
        let figures = fs::read_to_string(thread.join("schedstat")).ok()?;
        Some((thread, figures.split(' ').next()?.parse().unwrap()))
    };
    let totals: HashMap<_, _> = threads.filter_map(read).collect();
    assert!(!totals.is_empty(), "this kernel keeps no scheduler statistics");
    totals
}

/// The median of several tries, for what takes only milliseconds.
fn typical(rig: &Rig, time: impl Fn() -> f64) -> f64 {
    (0..rig.size(15, 1)).map(|_| time()).collect::<Samples>().median()
}

/// A ready host, and the seconds from before its process began.
pub fn launch(project: &Project) -> (Host, f64) {
    let began = Instant::now();
    let host = project.start();
    (host, began.elapsed().as_secs_f64())
}

/// So many components that share one file.
fn sequence(rig: &Rig, count: usize) -> Project {
    rig.project(&tables(count, |_| "plain.wasm".to_owned()))
}

/// Ten components, whose files differ in a custom section so that each is loaded by itself.
fn distinct(rig: &Rig) -> Project {
    let project = rig.project(&tables(10, |index| format!("{index}.wasm")));
    let plain = fs::read(guest("plain")).unwrap();
    for index in 0..10 {
        // Section 0, of two bytes, which are a name of one digit.
        project.write(format!("{index}.wasm"), [&plain[..], &[0, 2, 1, b'0' + index]].concat());
    }
    project
}

fn tables(count: usize, file: impl Fn(usize) -> String) -> String {
    (0..count).map(|index| format!("[components.c{index}]\nwasm = '{}'\n", file(index))).collect()
}
