//! What a set says of its members.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use cotillion_lifecycle::Error;
use serde::Serialize;

use super::run::read_settings;
use super::{Member, PluginError, PluginSet, PluginState, Set, keys};
use crate::instance::Definition;
use crate::program::{Name, exported_names};
use crate::telemetry::{Counters, Stats};

/// A snapshot of one member of a plugin set.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Plugin {
    /// Its name within the set.
    pub name: String,
    /// Its state.
    pub state: PluginState,
    /// Those of the set's `exports` that it has, with their versions.
    pub exports: Vec<String>,
    /// The digest of the version that takes its calls.
    pub sha256: Option<String>,
    /// That of a version that is being installed.
    pub pending: Option<String>,
    /// Why its latest install or start failed.
    pub error: Option<String>,
}

/// A member's totals since the process began, over all its versions.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Usage {
    /// The calls to it.
    pub calls: u64,
    /// Those that it did not answer.
    pub failures: u64,
    /// The CPU time of its instances.
    pub cpu: Duration,
    /// The bytes that they have now.
    pub memory: u64,
    /// Its latest crash, or install or start that failed.
    pub last_failure: Option<Error>,
}

impl PluginSet {
    /// In order of name.
    pub async fn members(&self) -> Vec<Plugin> {
        let (mut members, mut plugins) = (self.0.members(), Vec::new());
        members.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        for member in members {
            plugins.push(self.0.plugin(&member).await);
        }
        plugins
    }

    /// The member of this name.
    pub async fn find(&self, name: &str) -> Option<Plugin> {
        Some(self.0.plugin(&self.0.member(name)?).await)
    }

    /// Goes up whenever [`members`](Self::members) would answer differently.
    pub fn generation(&self) -> u64 {
        self.0.generation.load(SeqCst)
    }

    /// How many members are in each state, in the order in which those are declared.
    pub fn census(&self) -> [(PluginState, u64); 5] {
        use PluginState::*;
        let mut counts = [Idle, Starting, Running, Failed, Disabled].map(|state| (state, 0));
        self.0.members().iter().for_each(|member| counts[member.record().shown_state() as usize].1 += 1);
        counts
    }

    /// What a member has used.
    pub fn usage(&self, name: &str) -> Result<Usage, PluginError> {
        let member = self.0.member(name).ok_or_else(|| self.0.unknown(name))?;
        let Stats { calls, unanswered_calls, cpu, memory, .. } =
            member.component.counters.read(name, 0, Vec::new(), None);
        let last_failure = member.record().last_failure.clone();
        Ok(Usage { calls: calls.count, failures: unanswered_calls, cpu, memory, last_failure })
    }

    /// A member's latest lines of output and its failures, oldest first.
    pub fn logs(&self, name: &str) -> Result<Vec<String>, PluginError> {
        Ok(self.0.member(name).ok_or_else(|| self.0.unknown(name))?.journal.lines())
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.member(name).is_some_and(|member| member.record().stamp.has_wasm())
    }

    pub(crate) fn serving(&self, name: &str) -> Option<Arc<Definition>> {
        self.0.member(name)?.serving()
    }

    pub(crate) fn stats(&self) -> Stats {
        let (total, mut queue_depth, mut busy) = (Counters::default(), 0, Vec::new());
        total.add(&self.0.counters, false);
        for member in self.0.members() {
            total.add(&member.component.counters, false);
            queue_depth += member.component.pool.queue_depth() + member.waiting.load(SeqCst) as usize;
            for mut call in member.component.pool.instances().iter().flat_map(|instance| instance.busy()) {
                call.with = format!("{} in {}", call.with, member.name);
                busy.push(call);
            }
        }
        busy.sort_by_key(|busy| std::cmp::Reverse(busy.elapsed));
        total.read(&self.0.name, queue_depth, busy, None)
    }
}

impl Set {
    async fn plugin(self: &Arc<Self>, member: &Arc<Member>) -> Plugin {
        self.describe(member).await;
        let (settings, record) = (self.settings(), member.record());
        let is_listed = |name: &&Name| keys(&settings).exports.iter().any(|pattern| name.fits(pattern));
        let version = record.version.as_ref().filter(|_| record.state != PluginState::Failed);
        Plugin {
            name: member.name.clone(),
            state: record.shown_state(),
            exports: version.iter().flat_map(|(_, names)| names).filter(is_listed).map(Name::to_string).collect(),
            sha256: version.map(|(sha256, _)| sha256.clone()),
            pending: record.changes.iter().rev().find_map(Clone::clone),
            error: record.error.as_ref().map(Error::details),
        }
    }

    /// Reads the files of a member that has not started, for its digest, its exports and whether it is enabled.
    /// If only a start can tell whether they are good, it asks for one.
    pub(super) async fn describe(self: &Arc<Self>, member: &Arc<Member>) {
        let needs_it = |record: &super::Record| {
            record.version.is_none()
                && record.stamp.has_wasm()
                && record.state != PluginState::Failed
                && !record.wants_trial
        };
        if !needs_it(&member.record()) {
            return;
        }
        let (settings, name) = (self.settings(), member.name.clone());
        let read = self.with_files(&member.name, false, move |entry, set| {
            let files = entry.read(set.limits.size)?;
            let enabled = read_settings(&settings, &name, &files.settings).map(|it| it.enabled).ok();
            let has_export = |names: &Vec<Name>| {
                set.exports.is_empty() || names.iter().any(|it| set.exports.iter().any(|pattern| it.fits(pattern)))
            };
            let names = exported_names(&files.source.bytes).filter(has_export);
            let is_sound = names.is_some() && enabled.is_some() && entry.is_last_good(&files)? != Some(false);
            Ok((enabled, is_sound, (files.source.sha256.clone(), names.unwrap_or_default())))
        });
        let (read, mut record) = (read.await, member.record());
        let is_idle = record.state == PluginState::Idle && record.running.is_none();
        match read {
            _ if !needs_it(&record) => {}
            Ok((Some(false), _, version)) => {
                record.version = Some(version);
                drop(record);
                if is_idle && member.shift(PluginState::Idle, PluginState::Disabled) {
                    self.announce(member);
                }
            }
            Ok((_, true, version)) => record.version = Some(version),
            _ => record.wants_trial = true,
        }
    }
}
