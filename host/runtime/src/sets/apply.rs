//! Carrying out each kind of change, when its turn has come.

use std::io;
use std::sync::Arc;

use cotillion_lifecycle::{Error, ErrorKind};
use tokio::task::spawn_blocking;

use super::change::Task;
use super::folder::{Files, Stamp};
use super::install::Origin;
use super::run::{Failure, own_folders, read_settings};
use super::{Member, PluginState, Policy, Record, Set};
use crate::error::LoadError;
use crate::instance::Membership;
use crate::manifest;
use crate::program::Source;

impl Set {
    pub(super) async fn carry_out(self: &Arc<Self>, member: &Arc<Member>, task: Task) -> Result<(), Error> {
        let outcome = match task {
            Task::Refresh => return self.refresh(member).await,
            Task::Enable(enabled) => return self.set_enabled(member, enabled).await,
            Task::Restart => return self.restart(member).await,
            Task::Remove => return self.remove(member).await,
            Task::Put(source, settings, config) => self.put(member, Some(source), settings, &config).await,
            Task::Configure(settings) => self.put(member, None, Some(settings), &[]).await,
            Task::Rollback => self.roll_back(member).await,
        };
        outcome.map_err(|Failure { error, .. }| {
            member.update(|record| record.error = Some(error.clone()));
            self.report(member, error.clone());
            error
        })
    }

    /// Acts on what somebody else has done to a member's files.
    async fn refresh(self: &Arc<Self>, member: &Arc<Member>) -> Result<(), Error> {
        let _permit = self.background.acquire().await;
        let (stamp, files) = self.read(member).await;
        member.record().stamp = stamp;
        if !stamp.has_wasm() {
            let _turn = member.turn.lock().await;
            self.wipe(member, PluginState::Failed).await;
            // Its buckets stay, in case the file is only being replaced.
            let forget =
                self.with_files(
                    &member.name,
                    false,
                    |entry, _| if entry.stamp().has_wasm() { Ok(()) } else { entry.forget() },
                );
            return Ok(forget.await?);
        }
        let Err(failure) = async { self.install(member, files?, Origin::Folder(stamp)).await }.await else {
            return Ok(());
        };
        let error = failure.error.clone();
        member.update(|record| (record.is_suspect, record.wants_trial) = (true, record.running.is_none()));
        self.refuse(member, failure);
        // A call may be starting the last good version. Only a start that fails makes the member a failed one.
        let _turn = member.turn.lock().await;
        member.shift(PluginState::Starting, PluginState::Idle);
        Err(error)
    }

    /// The version that takes its calls, which is kept for a rollback if it is not yet.
    async fn current(self: &Arc<Self>, member: &Member) -> Result<Option<Files>, Failure> {
        let ((known, is_suspect), (stamp, files)) = ({ member.record().trust() }, self.read(member).await);
        if let Some(files) = files.ok().filter(|_| stamp == known && !is_suspect) {
            self.record(member, files.clone(), stamp).await.map_err(unwritable)?;
            return Ok(Some(files));
        }
        let kept = self.with_files(&member.name, false, |entry, _| entry.kept(0)).await.map_err(unwritable)?;
        Ok(kept.map(|(_, files)| files))
    }

    /// What is `None` stays as it is.
    async fn put(
        self: &Arc<Self>,
        member: &Arc<Member>,
        source: Option<Arc<Source>>,
        settings: Option<String>,
        config: &[(String, String)],
    ) -> Result<(), Failure> {
        let current = self.current(member).await?;
        let found = self.with_files(&member.name, false, |entry, set| {
            Ok((entry.generation()?, entry.settings(), entry.read(set.limits.size)))
        });
        let (generation, in_folder, unstarted) = found.await.map_err(unwritable)?;
        let is_valid = |text: &String| read_settings(&self.settings(), &member.name, text).is_ok();
        let kept = || current.as_ref().map(|it| it.settings.clone());
        let settings = settings.or_else(|| in_folder.ok().filter(is_valid)).or_else(kept).unwrap_or_default();
        let settings = edit(&settings, None, config)?;
        let source = source.or(current.or(unstarted.ok()).map(|it| it.source));
        let source = source.ok_or_else(|| Failure::lasting(LoadError::new("it has no version to configure")))?;
        self.install(member, Files { source, settings, generation }, Origin::Change(None)).await
    }

    async fn roll_back(self: &Arc<Self>, member: &Arc<Member>) -> Result<(), Failure> {
        self.current(member).await?;
        let earlier = self.with_files(&member.name, false, |entry, _| Ok((entry.kept(1)?, entry.settings())));
        let (earlier, in_folder) = earlier.await.map_err(unwritable)?;
        let (number, mut files) =
            earlier.ok_or_else(|| Failure::lasting(LoadError::new(self.no_earlier(&member.name))))?;
        // A rollback neither enables nor disables it.
        let enabled = |text: &str| read_settings(&self.settings(), &member.name, text).is_ok_and(|it| it.enabled);
        let is_disabled = member.record().state == PluginState::Disabled;
        let is_enabled = !is_disabled && in_folder.ok().is_none_or(|text| enabled(&text) || member.record().is_suspect);
        files.settings = edit(&files.settings, Some(is_enabled).filter(|it| *it != enabled(&files.settings)), &[])?;
        self.install(member, files, Origin::Change(Some(number))).await
    }

    async fn set_enabled(self: &Arc<Self>, member: &Arc<Member>, enabled: bool) -> Result<(), Error> {
        let turn = member.turn.lock().await;
        let known = member.record().stamp;
        let write = self.with_files(&member.name, true, move |entry, _| {
            let (before, edit) = (entry.stamp(), |text: String| {
                manifest::Member::edit(&text, Some(enabled), &[]).map_err(io::Error::other)
            });
            let last_good = || edit(entry.kept(0)?.map(|(_, files)| files.settings).unwrap_or_default());
            entry.write_settings(&entry.settings().and_then(edit).or_else(|_| last_good())?)?;
            Ok(if before == known { entry.stamp() } else { known })
        });
        if !known.has_wasm() {
            return Err(self.never_started(member));
        }
        let stamp = write.await.map_err(|error| unwritable(error).error)?;
        member.record().stamp = stamp;
        if !enabled {
            self.disable(member).await;
            return Ok(());
        }
        member.shift(PluginState::Disabled, PluginState::Idle);
        drop(turn);
        self.refresh(member).await
    }

    async fn restart(self: &Arc<Self>, member: &Arc<Member>) -> Result<(), Error> {
        let turn = member.turn.lock().await;
        let (state, running, is_installed) = {
            let record = member.record();
            (record.state, record.running.as_ref().map(|it| it.version.clone()), record.stamp.has_wasm())
        };
        match running {
            _ if !is_installed => Err(self.never_started(member)),
            _ if state == PluginState::Disabled => Err(Error::new(ErrorKind::Host, "it is disabled")),
            Some(version) => self.run(member, version, None).await.map_err(|failure| failure.error),
            None => {
                drop(turn);
                self.refresh(member).await
            }
        }
    }

    fn never_started(&self, member: &Member) -> Error {
        Error::new(ErrorKind::Host, format!("{} has no version that has started", self.full_name(&member.name)))
    }

    async fn remove(self: &Arc<Self>, member: &Arc<Member>) -> Result<(), Error> {
        let _turn = member.turn.lock().await;
        // Its stop may still use its buckets and its folders.
        member.shift(PluginState::Running, PluginState::Idle);
        self.stop(member).await;
        let (settings, name) = (self.settings(), member.name.clone());
        let remove = self.with_files(&member.name, true, move |entry, _| {
            entry.remove()?;
            // The next member of this name must not get them, and the operator may want them.
            let own = read_settings(&settings, &name, "").map_err(|error| io::Error::other(error.message))?.settings;
            let generation = entry.generation()?;
            let suffix = format!("removed-{generation}");
            let mut folders = own_folders(&settings, &own, true).filter(|folder| folder.exists());
            folders.try_for_each(|folder| std::fs::rename(folder, folder.with_added_extension(&suffix)))?;
            Ok(generation - 1)
        });
        let generation = remove.await.map_err(|error| unwritable(error).error)?;
        member.record().stamp = Stamp::default();
        if let Some(Policy { definition, context }) = self.policy().as_deref() {
            let (context, version, name) = (context.clone(), definition.spec.id, member.name.clone());
            if let Err(error) = self.factory.purge(definition, &Membership { context, version, name, generation }).await
            {
                definition.log.warn(&format!("the buckets of {} were not deleted: {error}", member.name));
            }
        }
        self.wipe(member, PluginState::Failed).await;
        Ok(())
    }

    /// Takes the code of the versions that a member no longer has out of the cache.
    pub(super) async fn trim_cache(self: &Arc<Self>, member: &Member, kept: Vec<String>) {
        let mut unused = {
            let Record { cached, version, .. } = &mut *member.record();
            let is_unused = |it: &mut String| !kept.contains(it) && version.as_ref().is_none_or(|(own, _)| own != it);
            cached.extract_if(.., is_unused).collect::<Vec<_>>()
        };
        let (Some(policy), set) = (self.policy().filter(|_| !unused.is_empty()), self.clone()) else { return };
        let trim = spawn_blocking(move || {
            for other in set.members() {
                let Record { cached, version, .. } = &*other.record();
                unused.retain(|it| !cached.contains(it) && version.as_ref().is_none_or(|(own, _)| own != it));
            }
            unused.iter().for_each(|sha256| set.factory.forget(&policy.definition, sha256));
        });
        _ = trim.await;
    }
}

fn edit(text: &str, enabled: Option<bool>, config: &[(String, String)]) -> Result<String, Failure> {
    manifest::Member::edit(text, enabled, config).map_err(|error| Failure::lasting(LoadError::new(error.message())))
}

fn unwritable(error: io::Error) -> Failure {
    Error::new(ErrorKind::Host, format!("cannot use the set's folder: {error}")).into()
}
