use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::output::Output;
use crate::{Event, Project, Usage, eventually, http};

/// How many lines of each stream a failed test prints.
const TAIL: usize = 120;

/// A running binary, killed when dropped.
///
/// Each wait looks through everything since the process began, so it cannot miss what came early.
pub struct Host {
    child: Child,
    stdout: Output,
    stderr: Output,
    project: Project,
}

impl Host {
    pub(crate) fn spawn(project: Project, mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let stdout = Output::collect(child.stdout.take().unwrap());
        let stderr = Output::collect(child.stderr.take().unwrap());
        Host { child, stdout, stderr, project }
    }

    /// The folder that it runs in.
    pub fn project(&self) -> &Project {
        &self.project
    }

    /// The events so far.
    pub fn events(&self) -> Vec<Event> {
        self.stdout.lines().iter().map(|line| Event::parse(line)).collect()
    }

    /// The events so far that fit `"EVENT"` or `"EVENT NAME"`.
    pub fn events_like(&self, pattern: &str) -> Vec<Event> {
        self.events().into_iter().filter(|event| event.is(pattern)).collect()
    }

    /// The names in those events, in order.
    pub fn names(&self, pattern: &str) -> Vec<String> {
        self.events_like(pattern).iter().map(|event| event["name"].as_str().unwrap().to_owned()).collect()
    }

    /// The first event that fits `"EVENT"` or `"EVENT NAME"`.
    #[track_caller]
    pub fn wait_event(&self, pattern: &str) -> Event {
        self.wait_nth_event(pattern, 1)
    }

    /// The `nth` such event, counted from 1.
    #[track_caller]
    pub fn wait_nth_event(&self, pattern: &str, nth: usize) -> Event {
        self.stdout.wait(pattern, nth, |line| Some(Event::parse(line)).filter(|event| event.is(pattern)))
    }

    /// Its standard output so far.
    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    /// Its log so far. The log and the events are separate pipes: either may be ahead.
    pub fn log(&self) -> String {
        self.stderr.text()
    }

    /// The first line of the log that contains `text`.
    #[track_caller]
    pub fn wait_log(&self, text: &str) -> String {
        self.wait_nth_log(text, 1)
    }

    /// The `nth` such line, counted from 1.
    #[track_caller]
    pub fn wait_nth_log(&self, text: &str, nth: usize) -> String {
        self.stderr.wait(&format!("{text:?} in the log"), nth, |line| line.contains(text).then(|| line.to_owned()))
    }

    /// The first line of the log that contains every one of `parts`.
    #[track_caller]
    pub fn wait_log_with(&self, parts: &[&str]) -> String {
        let fits = |line: &str| parts.iter().all(|part| line.contains(part));
        self.stderr.wait(&format!("{parts:?} in one line of the log"), 1, |line| fits(line).then(|| line.to_owned()))
    }

    /// Where a component, or `admin`, first listened. Waits until it does.
    #[track_caller]
    pub fn address(&self, name: &str) -> SocketAddr {
        self.wait_event(&format!("listening {name}"))["address"].as_str().unwrap().parse().unwrap()
    }

    /// Sends a GET to a component, or to `admin`.
    #[track_caller]
    pub fn get(&self, name: &str, path: &str) -> http::Response {
        http::Request::get(self.address(name), path).send()
    }

    /// Has a listening test guest run a script, and gives its output. Any status but 200 fails the test.
    #[track_caller]
    pub fn script(&self, name: &str, script: &str) -> String {
        http::Request::script(self.address(name), script).send().expect_ok()
    }

    /// The sum of the samples on `/metrics` whose lines begin with `prefix`. There must be one.
    #[track_caller]
    pub fn metric(&self, prefix: &str) -> f64 {
        let page = self.get("admin", "/metrics").expect_ok();
        let samples = page.lines().filter(|line| line.starts_with(prefix));
        let values = samples.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap());
        values.reduce(|sum, value| sum + value).unwrap_or_else(|| panic!("{prefix} is not in:\n{page}"))
    }

    /// Its process id.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// What it uses at this moment.
    pub fn usage(&self) -> Usage {
        Usage::of(self.pid())
    }

    /// Sends it a signal.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Whether it has yet to exit.
    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Its exit code. From then on the events and the log are complete.
    #[track_caller]
    pub fn wait_exit(&mut self) -> i32 {
        let status = eventually("the host to exit", || self.child.try_wait().unwrap());
        self.stdout.finish();
        self.stderr.finish();
        status.code().unwrap_or_else(|| panic!("the host was ended by {status}"))
    }

    /// Sends SIGTERM, and gives the exit code.
    #[track_caller]
    pub fn stop(&mut self) -> i32 {
        self.signal(Signal::TERM);
        self.wait_exit()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // Both fail only if it has been waited for already.
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            for (title, lines) in [("stdout", self.stdout.lines()), ("stderr", self.stderr.lines())] {
                eprintln!("--- {title} of host {}, {} lines ---", self.pid(), lines.len());
                for line in &lines[lines.len().saturating_sub(TAIL)..] {
                    eprintln!("{line:.600}");
                }
            }
        }
    }
}
