//! The log on stderr: `tracing` events, formatted and queued.

mod line;
mod spinner;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::sync::Arc;

use cotillion_runtime::manifest::Diagnostic;
use parking_lot::Mutex;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::queue::WriteQueue;
use super::text;
use line::{Line, Style};
use spinner::Spinner;

/// Bytes that may wait for the reader before guests' lines are dropped.
const GUEST_CAPACITY: usize = 4 << 20;
/// The host's own lines have more, so that a flood cannot hide a failure.
const HOST_CAPACITY: usize = 5 << 20;
/// With less than this waiting, the reader is told what it missed.
const CAUGHT_UP: usize = 64 << 10;

#[derive(Clone, Copy, clap::Args)]
pub struct Options {
    /// How log lines are written
    #[arg(long, value_name = "FORMAT", env = "COTILLION_LOG_FORMAT", default_value = "text", ignore_case = true)]
    log_format: Format,
    /// The least that is logged: error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", env = "COTILLION_LOG_LEVEL", default_value = "info")]
    log_level: Level,
}

impl Default for Options {
    fn default() -> Self {
        Self { log_format: Format::Text, log_level: Level::INFO }
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// The process's log. Nothing that writes to it waits for its reader.
#[derive(Clone)]
pub struct Log {
    writer: WriteQueue,
    style: Style,
    spinner: Option<Spinner>,
    dropped: Arc<Mutex<Dropped>>,
}

#[derive(Default)]
struct Dropped {
    by_component: BTreeMap<String, u64>,
    unreported: u64,
}

impl Log {
    /// Sends every `tracing` event, and every panic, to stderr.
    pub fn install(options: Options) -> io::Result<Self> {
        let stderr = File::from(io::stderr().as_fd().try_clone_to_owned()?);
        let style = match options.log_format {
            Format::Json => Style::Json,
            Format::Text if stderr.is_terminal() => Style::Terminal,
            Format::Text => Style::Plain,
        };
        let spinner = (style == Style::Terminal).then(Spinner::new);
        let writer = match &spinner {
            Some(spinner) => WriteQueue::new("log", spinner.clone(), |_, _| ())?,
            None => WriteQueue::new("log", stderr, |_, _| ())?,
        };
        let log = Self { writer, style, spinner, dropped: Arc::default() };

        let level = LevelFilter::from(options.log_level);
        let targets = Targets::new()
            .with_targets([("cotillion", level), (line::GUEST, level)])
            // Wasmtime warns of each bad request that a guest makes, in the guest's words and outside its rate.
            .with_target("wasmtime", if level < LevelFilter::DEBUG { LevelFilter::ERROR } else { LevelFilter::WARN })
            .with_default(level.min(LevelFilter::WARN));
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(targets).with(log.clone()))
            .map_err(io::Error::other)?;
        std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}\n{}", std::backtrace::Backtrace::capture())));
        Ok(log)
    }

    /// On a terminal, shows below the log what a component is doing, until it is `None`.
    pub fn show_activity(&self, component: &str, activity: Option<String>) {
        if let Some(spinner) = &self.spinner {
            spinner.set(component, activity);
        }
    }

    /// Ends every activity, including those that failed.
    pub fn clear_activities(&self) {
        self.spinner.iter().for_each(Spinner::clear);
    }

    /// Writes an error or a warning, with its excerpt of the manifest.
    pub fn diagnostic(&self, level: Level, diagnostic: &Diagnostic) {
        let text = match self.style {
            Style::Json => Line::from_host(level, diagnostic.to_string()).render(self.style),
            Style::Terminal if console::colors_enabled_stderr() => diagnostic.colored() + "\n",
            Style::Terminal | Style::Plain => format!("{diagnostic}\n"),
        };
        self.write(line::HOST, text, HOST_CAPACITY);
    }

    /// How many lines of each component the reader was too slow for.
    pub fn dropped(&self) -> BTreeMap<String, u64> {
        self.dropped.lock().by_component.clone()
    }

    /// Writes what is queued, and waits a limited time for the reader.
    pub fn close(&self) {
        self.clear_activities();
        self.report_dropped_within(usize::MAX);
        self.writer.flush();
    }

    /// Says how many lines were dropped since it last said so, if less than `capacity` is waiting.
    fn report_dropped_within(&self, capacity: usize) {
        let mut dropped = self.dropped.lock();
        if dropped.unreported > 0 && self.writer.queued_bytes() < capacity {
            let message =
                format!("dropped {}: stderr was not read in time", text::count(dropped.unreported, "log line"));
            if self.writer.try_push(Line::from_host(Level::WARN, message).render(self.style), capacity) {
                dropped.unreported = 0;
            }
        }
    }

    fn write(&self, component: &str, text: String, capacity: usize) {
        self.report_dropped_within(CAUGHT_UP);
        if !self.writer.try_push(text, capacity) {
            let mut dropped = self.dropped.lock();
            dropped.unreported += 1;
            *dropped.by_component.entry(component.to_owned()).or_default() += 1;
        }
    }
}

impl<S: Subscriber> Layer<S> for Log {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let line = Line::from_event(event);
        // Clients decide how many lines an access log has, and must not crowd out the host's own.
        let capacity = if line.is_guest || event.metadata().target() == "cotillion::access" {
            GUEST_CAPACITY
        } else {
            HOST_CAPACITY
        };
        self.write(&line.component, line.render(self.style), capacity);
    }
}
