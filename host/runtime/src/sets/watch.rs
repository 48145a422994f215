//! What a set does by itself: it watches its folder, starts members that should run, and stops those that are unused.
//!
//! It polls, since notifications do not cross a network file system.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use cotillion_lifecycle::{Error, ErrorKind, EventKind};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::change::Task;
use super::folder::Stamp;
use super::{Member, PluginState, Record, Set, keys};

/// The least time between two looks, and how long a file must hold still before it is read.
const TICK: Duration = Duration::from_millis(200);
/// A large or distant folder is scanned less often, so that scans take one part in so many of the time.
const SCAN_SHARE: u32 = 50;

type Found = HashMap<String, Stamp>;

impl Set {
    pub(super) async fn watch(self: Arc<Self>) {
        futures::join!(self.watch_folder(), self.start_in_background(), self.tend());
    }

    async fn scan(self: &Arc<Self>) -> io::Result<Found> {
        let set = self.clone();
        spawn_blocking(move || set.folder.scan()).await?
    }

    /// Takes the folder as it is, when the set starts. No file is read.
    pub(super) async fn load(self: &Arc<Self>) -> io::Result<()> {
        tokio::fs::create_dir_all(&self.folder.0).await?;
        let (mut found, is_lazy) = (Vec::from_iter(self.scan().await?), keys(&self.settings()).idle.is_some());
        found.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        for (name, stamp) in found {
            let Some(member) = self.member(&name) else {
                let added = self.add(&mut self.table.write(), &name, Record { stamp, ..Record::default() });
                added.iter().filter(|_| is_lazy).for_each(|member| self.announce(member));
                continue;
            };
            member.update(|record| {
                if record.stamp != stamp && record.running.is_none() && record.changes.is_empty() {
                    (record.state, record.stamp, record.is_suspect, record.version) =
                        (PluginState::Idle, stamp, false, None);
                }
            });
        }
        Ok(())
    }

    async fn watch_folder(self: &Arc<Self>) {
        // The names that no member can have, and whether the folder could not be read. Each is told once.
        let (mut refused, mut is_unreadable) = (HashSet::new(), false);
        loop {
            let began = Instant::now();
            let scanned = self.scan().await;
            let pause = TICK.max(began.elapsed() * SCAN_SHARE);
            if let (Err(error), false) = (&scanned, std::mem::replace(&mut is_unreadable, scanned.is_err())) {
                tracing::warn!(component = self.name, "cannot read {}: {error}", self.folder.0.display());
            }
            if let Ok(found) = scanned {
                refused.retain(|name| found.contains_key(name));
                for (name, stamp) in self.settled(self.differences(found)).await {
                    if let Err(why) = self.notice(&name, stamp)
                        && refused.insert(name.clone())
                    {
                        self.emit(&name, EventKind::PluginRefused { error: Error::new(ErrorKind::Host, why) });
                    }
                }
            }
            sleep(pause).await;
        }
    }

    /// The names whose files are not as the set knows them.
    fn differences(&self, mut found: Found) -> Found {
        for member in self.members() {
            let (stamp, record) = (found.remove(&member.name).unwrap_or_default(), member.record());
            if stamp != record.stamp && record.changes.is_empty() {
                found.insert(member.name.clone(), stamp);
            }
        }
        found
    }

    /// Those that then hold still, since a file may be half written.
    async fn settled(self: &Arc<Self>, mut changed: Found) -> Found {
        if changed.is_empty() {
            return changed;
        }
        sleep(TICK).await;
        let set = self.clone();
        let settle = move || {
            changed.retain(|name, stamp| {
                Some(set.folder.stamp(name)).filter(|it| it.has_wasm()).unwrap_or_default() == *stamp
            });
            changed
        };
        spawn_blocking(settle).await.unwrap_or_default()
    }

    fn notice(self: &Arc<Self>, name: &str, stamp: Stamp) -> Result<(), String> {
        let table = &mut *self.table.write();
        match table.members.get(name) {
            Some(member) if member.record().stamp == stamp => {}
            Some(member) => {
                member.update(|record| (record.is_suspect, record.error, record.failures) = (true, None, 0));
                self.enqueue(member.clone(), Task::Refresh, None, false);
            }
            None if stamp.has_wasm() => {
                _ = self.add(table, name, Record { stamp, wants_trial: true, ..Record::default() })?
            }
            None => {}
        }
        Ok(())
    }

    async fn start_in_background(self: &Arc<Self>) {
        loop {
            self.start_wanted().await;
            let began = Instant::now();
            for member in self.members() {
                self.describe(&member).await;
                if began.elapsed() > TICK {
                    break;
                }
            }
            sleep(TICK).await;
        }
    }

    /// Begins to start the members that should be running, or be tried, though nothing has called them.
    pub(super) async fn start_wanted(self: &Arc<Self>) {
        let (settings, members) = (self.settings(), self.members());
        let is_active = |it: &&Arc<Member>| matches!(it.record().state, PluginState::Running | PluginState::Starting);
        let mut room = match keys(&settings) {
            set if set.idle.is_some() => 0,
            set => (set.limits.active as usize).saturating_sub(members.iter().filter(is_active).count()),
        };
        for member in &members {
            let (state, is_wanted) = {
                let record = member.record();
                let may_start =
                    record.state == PluginState::Idle || record.state == PluginState::Failed && record.is_due();
                (record.state, may_start && record.stamp.has_wasm() && (room > 0 || record.wants_trial))
            };
            if is_wanted {
                room = room.saturating_sub(1);
                self.summon(member, state, self.background.clone().acquire_owned().await.ok());
            }
        }
    }

    async fn tend(self: &Arc<Self>) {
        loop {
            let idle = keys(&self.settings()).idle;
            sleep(idle.map_or(TICK, |idle| (idle / 4).clamp(TICK / 10, TICK))).await;
            let (now, table) = (self.millis(Instant::now()), self.table.read());
            for member in table.members.values().filter(|member| member.is_open()) {
                let is_retried = {
                    let mut record = member.record();
                    record.is_suspect && record.is_due() && record.changes.is_empty() && record.retry.take().is_some()
                };
                if is_retried {
                    self.enqueue(member.clone(), Task::Refresh, None, false);
                } else if idle.is_some() && member.is_busy() {
                    member.used.store(now, Relaxed);
                } else if idle
                    .is_some_and(|idle| u128::from(now.saturating_sub(member.used.load(Relaxed))) >= idle.as_millis())
                {
                    self.rest(member);
                }
            }
        }
    }
}
