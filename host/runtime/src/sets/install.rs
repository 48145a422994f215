//! Which version of a member runs: the one in the folder if it starts, or else the last that did.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use cotillion_lifecycle::{Error, ErrorKind, EventKind};
use futures::FutureExt;
use tokio::sync::OwnedSemaphorePermit;

use super::folder::{Files, Stamp, are_alike};
use super::run::{Compiled, Failure, Publish, read_settings};
use super::{Member, PluginState, Record, Set};
use crate::error::LoadError;

/// How long a change waits for a set that is being restarted.
const RESTART: Duration = Duration::from_secs(60);

/// Where a version comes from.
#[derive(Clone, Copy)]
pub(super) enum Origin {
    /// Somebody else put it in the folder.
    Folder(Stamp),
    /// The host is to put it there, as the newest or with the number of an earlier one.
    Change(Option<u64>),
}

pub(super) fn too_large(limit: u64) -> String {
    format!("the file is larger than `limits.size`, {}", ByteSize(limit))
}

pub(super) fn unreadable(name: &str, limit: u64, error: &io::Error) -> Failure {
    let is_lasting = error.kind() == io::ErrorKind::FileTooLarge;
    let message = if is_lasting { too_large(limit) } else { format!("cannot read {name}: {error}") };
    Failure { error: Error::new(ErrorKind::Host, message), is_lasting }
}

impl Set {
    /// Begins to start a member that is still in the state `from`.
    pub(super) fn summon(
        self: &Arc<Self>,
        member: &Arc<Member>,
        from: PluginState,
        permit: Option<OwnedSemaphorePermit>,
    ) {
        let (set, member) = (self.clone(), member.clone());
        if member.shift(from, PluginState::Starting) {
            tokio::spawn(async move {
                let (_permit, _turn) = (permit, member.turn.lock().await);
                if member.record().state == PluginState::Starting {
                    let failure = set.wake(&member).await.err();
                    let is_down = failure.as_ref().is_none_or(|it| it.error.kind() == ErrorKind::Abort);
                    failure.filter(|_| !is_down).into_iter().for_each(|failure| set.refuse(&member, failure));
                    member.shift(PluginState::Starting, if is_down { PluginState::Idle } else { PluginState::Failed });
                }
            });
        }
    }

    async fn wake(self: &Arc<Self>, member: &Arc<Member>) -> Result<(), Failure> {
        let (known, is_running) = member.update(|record| {
            record.wants_trial = false;
            (Some(record.stamp).filter(|_| !record.is_suspect), record.running.is_some())
        });
        if is_running {
            // It was about to be stopped.
            member.shift(PluginState::Starting, PluginState::Running);
            self.follow_policy(member).await;
            return Ok(());
        }
        let (stamp, files) = self.read(member).await;
        if Some(stamp) != known
            && let Some(outcome) = self.start_last_good(member, None).await
        {
            return outcome;
        }
        let tried = files.as_ref().ok().cloned();
        let start = async {
            let files = files?;
            self.adopt(member, files.generation).await;
            if self.is_enabled(member, &files)? {
                self.run(member, self.compile(member, &files).await?, None).await?;
                self.accept(member, &files, Origin::Folder(stamp));
            } else {
                self.disable(member).await;
            }
            Ok(())
        };
        let failure = match start.await {
            Err(failure @ Failure { .. }) if failure.error.kind() != ErrorKind::Abort => failure,
            outcome => return outcome,
        };
        member.record().is_suspect = true;
        match self.start_last_good(member, tried.as_ref()).await {
            Some(Ok(())) => self.refuse(member, failure),
            _ => return Err(failure),
        }
        Ok(())
    }

    /// What is in the folder.
    pub(super) async fn read(self: &Arc<Self>, member: &Member) -> (Stamp, Result<Files, Failure>) {
        let read = self.with_files(&member.name, false, |entry, set| Ok((entry.stamp(), entry.read(set.limits.size))));
        let (stamp, files) = read.await.unwrap_or_else(|error| (member.record().stamp, Err(error)));
        let limit = super::keys(&self.settings()).limits.size;
        (stamp, files.map_err(|error| unreadable(&member.name, limit, &error)))
    }

    /// Returns `None` if there is no such version, or it is the one that has been `tried`.
    async fn start_last_good(
        self: &Arc<Self>,
        member: &Arc<Member>,
        tried: Option<&Files>,
    ) -> Option<Result<(), Failure>> {
        let (_, files) = self.with_files(&member.name, false, |entry, _| entry.kept(0)).await.ok()??;
        if tried.is_some_and(|it| it.source.sha256 == files.source.sha256 && are_alike(&it.settings, &files.settings)) {
            return None;
        }
        self.adopt(member, files.generation).await;
        Some(async { self.run(member, self.compile(member, &files).await?, None).await }.await)
    }

    /// Makes a version the one that serves, with no gap. If it fails, nothing has changed.
    pub(super) async fn install(
        self: &Arc<Self>,
        member: &Arc<Member>,
        files: Files,
        origin: Origin,
    ) -> Result<(), Failure> {
        if member.record().generation != Some(files.generation) {
            let _turn = member.turn.lock().await;
            self.adopt(member, files.generation).await;
        }
        let is_enabled = self.is_enabled(member, &files)?;
        if !is_enabled && matches!(origin, Origin::Folder(_)) {
            let _turn = member.turn.lock().await;
            member.update(|record| (record.is_suspect, record.version) = (false, None));
            self.disable(member).await;
            return Ok(());
        }
        let version = self.compile(member, &files).await?;
        _ = tokio::time::timeout(RESTART, self.policy.subscribe().wait_for(Option::is_some).map(drop)).await;

        let _turn = member.turn.lock().await;
        let (state, running) =
            member.update(|record| (record.state, record.running.as_ref().map(|it| it.version.clone())));
        if running.is_none() && matches!(state, PluginState::Idle | PluginState::Starting) {
            // Calls need a version to go to, however long this one takes to start.
            self.start_last_good(member, Some(&files)).await;
        }
        let is_running =
            |it: Compiled| Arc::ptr_eq(&it.program, &version.program) && are_alike(&it.settings, &version.settings);
        match origin {
            Origin::Folder(_) if running.is_some_and(is_running) => {}
            Origin::Folder(_) => self.run(member, version, None).await?,
            Origin::Change(number) => {
                self.run(member, version, Some(self.publish(member, files.clone(), number))).await?
            }
        }
        self.accept(member, &files, origin);
        if is_enabled {
            member.shift(PluginState::Disabled, PluginState::Running);
        } else {
            self.disable(member).await;
        }
        Ok(())
    }

    fn publish(self: &Arc<Self>, member: &Arc<Member>, files: Files, number: Option<u64>) -> Publish {
        let (set, member) = (self.clone(), member.clone());
        Box::pin(async move {
            let name = member.name.clone();
            let publish = set.with_files(&name, true, move |entry, set| {
                entry.publish(&files, number, set.keep)?;
                member.record().stamp = entry.stamp();
                Ok(())
            });
            publish.await
        })
    }

    fn is_enabled(&self, member: &Member, files: &Files) -> Result<bool, Failure> {
        Ok(read_settings(&self.settings(), &member.name, &files.settings).map_err(Failure::lasting)?.enabled)
    }

    async fn compile(&self, member: &Member, files: &Files) -> Result<Compiled, Failure> {
        let Files { source, settings, generation } = files.clone();
        let compile = async {
            let limit = read_settings(&self.settings(), &member.name, &settings)?.settings.limits.compile;
            member.record().note_cached([source.sha256.clone()]);
            self.factory.compile(&self.full_name(&member.name), source, (limit, &self.compile_slots)).await
        };
        let program = compile.await.map_err(|error: LoadError| Failure::lasting(error))?;
        Ok(Compiled { program, settings, generation })
    }

    /// A version has started. If somebody else put it in the folder, it is kept as the last good one.
    fn accept(self: &Arc<Self>, member: &Arc<Member>, files: &Files, origin: Origin) {
        member
            .update(|record| (record.is_suspect, record.error, record.failures, record.retry) = (false, None, 0, None));
        let (Origin::Folder(stamp), set, member, files) = (origin, self.clone(), member.clone(), files.clone()) else {
            return;
        };
        tokio::spawn(async move {
            if let Err(error) = set.record(&member, files, stamp).await {
                tracing::debug!(component = set.full_name(&member.name), "cannot keep a copy of this version: {error}");
            }
        });
    }

    pub(super) async fn record(self: &Arc<Self>, member: &Member, files: Files, stamp: Stamp) -> io::Result<()> {
        // If the files have changed since, another host may have gone past this version.
        let record = self.with_files(&member.name, true, move |entry, set| {
            if entry.stamp() == stamp { entry.record(&files, set.keep) } else { Ok(()) }
        });
        record.await
    }

    pub(super) async fn disable(&self, member: &Member) {
        member.update(|record| record.state = PluginState::Disabled);
        self.announce(member);
        self.stop(member).await;
    }

    /// Tells of a failure, and says when to try again.
    pub(super) fn refuse(&self, member: &Member, Failure { error, is_lasting }: Failure) {
        let restart = self.settings().restart;
        let is_new = member.update(|record| {
            let wait = restart.backoff.saturating_mul(2_u32.saturating_pow(record.failures)).min(restart.max_backoff);
            let may_retry = !is_lasting && restart.limit.is_none_or(|limit| record.failures < limit);
            (record.retry, record.failures) =
                (may_retry.then(|| Instant::now() + wait), record.failures.saturating_add(1));
            record.error.replace(error.clone()).is_none_or(|earlier| earlier.message() != error.message())
        });
        if is_new {
            self.report(member, error);
        }
    }

    pub(super) fn report(&self, member: &Member, error: Error) {
        member.note_failure(&error);
        self.emit(&member.name, EventKind::PluginRefused { error });
    }

    /// Another host may have removed the member and added one of the same name, which must inherit nothing.
    async fn adopt(&self, member: &Member, generation: u64) {
        let known = member.record().generation;
        if known.is_some_and(|known| known != generation) {
            self.wipe(member, PluginState::Starting).await;
        }
        member.record().generation = Some(generation);
    }

    /// Stops a member that is gone, and forgets all but its files and the changes that are still to come.
    pub(super) async fn wipe(&self, member: &Member, state: PluginState) {
        member.update(|record| record.state = PluginState::Disabled);
        self.stop(member).await;
        member.journal.clear();
        self.counters.add(&member.component.counters, true);
        let was_announced = member.update(|record| {
            let Record { stamp, changes, last_change, closings, cached, is_announced, .. } = std::mem::take(record);
            *record = Record { state, stamp, changes, last_change, closings, cached, ..Record::default() };
            is_announced
        });
        if was_announced {
            self.emit(&member.name, EventKind::PluginRemoved);
        }
    }
}
