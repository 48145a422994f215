//! What the instances of one component share.

use std::sync::Arc;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use parking_lot::Mutex;

use super::budget::Budget;
use super::holdings::Descriptors;
use super::lookup::Resolver;
use super::network::Network;
use super::outgoing::Client;
use super::{Secrets, Trust};
use crate::manifest::Settings;
use crate::stats::Counters;

/// The most that is kept of a guest's error text.
pub(super) const MAX_TEXT: usize = 4 << 10;
/// What the log adds to each line, roughly. Without it, empty lines would be free.
const LINE_OVERHEAD: usize = 64;
/// Bytes of the host's warnings about one component, each second.
const WARNING_RATE: u64 = 16 << 10;
/// How often the log says that a component's output is being dropped.
const DROP_NOTICE_INTERVAL: Duration = Duration::from_secs(10);

/// The grants and limits of one version of a component.
pub(crate) struct Policy {
    pub(super) name: String,
    pub(super) settings: Arc<Settings>,
    pub(super) trust: Trust,
    pub(super) secrets: Arc<Secrets>,
    pub(super) counters: Arc<Counters>,
    pub(super) network: Network,
    pub(super) resolver: Resolver,
    pub(super) descriptors: Arc<Descriptors>,
    pub(super) client: Client,
    output: Mutex<OutputBudget>,
    warnings: Mutex<WarningBudget>,
}

struct OutputBudget {
    budget: Budget,
    next_notice: Instant,
}

struct WarningBudget {
    budget: Budget,
    skipped: u64,
}

impl Policy {
    /// An `admin_port` of 0 stands for none.
    pub fn new(
        name: &str,
        settings: &Arc<Settings>,
        trust: Trust,
        secrets: Arc<Secrets>,
        admin_port: Arc<AtomicU16>,
        counters: Arc<Counters>,
    ) -> Arc<Self> {
        let now = Instant::now();
        Arc::new(Self {
            name: name.to_owned(),
            settings: settings.clone(),
            trust,
            secrets,
            counters,
            network: Network::new(&settings.allow, admin_port),
            resolver: Resolver::default(),
            descriptors: Arc::default(),
            client: Client::default(),
            output: Mutex::new(OutputBudget { budget: Budget::new(settings.limits.log_rate, now), next_notice: now }),
            warnings: Mutex::new(WarningBudget { budget: Budget::new(WARNING_RATE, now), skipped: 0 }),
        })
    }

    /// A guest's text, fit for an error or a report: without secrets, and of bounded length.
    pub fn clean(&self, text: &str) -> String {
        self.secrets.clip(text, MAX_TEXT)
    }

    /// Logs a warning about the component. Guests can cause these at will, so they have a rate of their own.
    pub fn warn(&self, text: &str) {
        let skipped = {
            let mut warnings = self.warnings.lock();
            if !warnings.budget.spend(text.len().min(MAX_TEXT) + LINE_OVERHEAD, Instant::now()) {
                warnings.skipped += 1;
                return;
            }
            std::mem::take(&mut warnings.skipped)
        };
        tracing::warn!(component = self.name, skipped = (skipped > 0).then_some(skipped), "{}", self.clean(text));
    }

    /// Logs a denial, with the line that would allow it.
    pub(super) fn deny(&self, action: &str, key: &str, pattern: &str) {
        self.warn(&format!("was denied {action}; to allow it, add {key} = [\"{pattern}\"]"));
    }

    /// Whether `limits.log-rate` has room for this output. If not, it is counted as dropped.
    pub(super) fn admit_output(&self, bytes: usize, lines: usize) -> bool {
        let now = Instant::now();
        let mut output = self.output.lock();
        if output.budget.spend(bytes + lines * LINE_OVERHEAD, now) {
            return true;
        }
        self.counters.dropped_lines.fetch_add(lines as u64, Relaxed);
        let rate = self.settings.limits.log_rate;
        if rate > 0 && now >= output.next_notice {
            output.next_notice = now + DROP_NOTICE_INTERVAL;
            drop(output);
            self.warn(&format!("output over limits.log-rate ({} a second) is being dropped", ByteSize(rate)));
        }
        false
    }
}
