//! Changes to a set's members, which are checked at once and then wait for their turn.

use std::io;
use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll};

use cotillion_lifecycle::Error;
use futures::FutureExt;
use futures::future::OptionFuture;
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::task::{JoinHandle, spawn_blocking};

use super::install::{too_large, unreadable};
use super::run::read_settings;
use super::{Draft, Member, PluginSet, PluginState, Record, Set, folder, keys};
use crate::error::LoadError;
use crate::manifest;
use crate::program::{Source, read_file};

/// A file of `limits.size` takes `FILE_ROOM` of this. Smaller ones take less.
pub(super) const UPLOAD_ROOM: u32 = 4 * FILE_ROOM;
const FILE_ROOM: u32 = 1 << 26;
/// How many changes to one member may be waiting.
const MOST_CHANGES: usize = 64;

/// A change to one member of a [`PluginSet`].
#[derive(Debug)]
#[non_exhaustive]
pub enum Change {
    /// Adds or replaces it.
    Put {
        /// Its component.
        wasm: Vec<u8>,
        /// The text of its `NAME.toml`. With `None`, it keeps what it has.
        settings: Option<String>,
        /// Values to set in its `config`, or in its `secrets` if they are there.
        config: Vec<(String, String)>,
    },
    /// Replaces the text of its `NAME.toml`.
    Configure(String),
    /// Returns to the version before, with its settings.
    Rollback,
    /// Says whether it takes calls.
    Enable(bool),
    /// Replaces its instances with no gap, or starts it if it has none, even after `restart.limit`.
    Restart,
    /// Stops it, and deletes its files.
    Remove,
}

/// Why a change was not accepted, or a question not answered.
#[derive(Clone, Debug, thiserror::Error)]
pub enum PluginError {
    /// The name, size or settings are not acceptable.
    #[error("{0}")]
    Refused(String),
    /// There is no such member, or no earlier version of it.
    #[error("{0}")]
    Unknown(String),
}

/// Resolves when a change has been made or has failed. It goes on if this is dropped.
pub struct Accepted {
    /// The digest of the version that it installs.
    pub sha256: Option<String>,
    task: JoinHandle<Result<(), Error>>,
}

impl Future for Accepted {
    type Output = Result<(), Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.task.poll_unpin(cx).map(|joined| joined.map_err(Error::component)?)
    }
}

/// A change that has been checked, or one that somebody has made in the folder.
pub(super) enum Task {
    Put(Arc<Source>, Option<String>, Vec<(String, String)>),
    Configure(String),
    Rollback,
    Enable(bool),
    Restart,
    Remove,
    Refresh,
}

impl PluginSet {
    /// Checks a change, and has it made after the member's earlier ones.
    ///
    /// The name of a new member that fails is forgotten.
    pub async fn change(&self, name: &str, change: Change) -> Result<Accepted, PluginError> {
        self.0.change(name, change, false).await
    }

    /// A new member that fails stays listed, since that is how a guest learns of the error.
    pub(crate) async fn change_for_guest(&self, name: &str, change: Change) -> Result<Accepted, PluginError> {
        self.0.change(name, change, true).await
    }

    /// Refuses a file that is over `limits.size`, before it is read.
    pub fn check_size(&self, size: u64) -> Result<(), PluginError> {
        let limit = keys(&self.0.settings()).limits.size;
        if size > limit { Err(PluginError::Refused(too_large(limit))) } else { Ok(()) }
    }

    /// Whether there is, or could be, a member of this name.
    pub(crate) fn check_new(&self, name: &str) -> Result<(), PluginError> {
        let table = &mut *self.0.table.write();
        if table.members.contains_key(name) {
            Ok(())
        } else {
            self.0.check_new(table, name).map_err(PluginError::Refused)
        }
    }

    /// Takes room for `more` bytes of a guest's upload, which has `so_far`.
    pub(crate) fn make_room(&self, so_far: usize, more: usize) -> Result<OwnedSemaphorePermit, PluginError> {
        self.check_size((so_far + more) as u64)?;
        let share = (more as u128 * u128::from(FILE_ROOM)).div_ceil(keys(&self.0.settings()).limits.size.into());
        let room = self.0.uploads.clone().try_acquire_many_owned(share as u32);
        room.map_err(|_| PluginError::Refused(format!("{} has too many uploads in progress; try again", self.0.name)))
    }

    /// A would-be member from a file, with the settings beside it.
    pub(crate) async fn draft(&self, file: &Path) -> Result<Draft, LoadError> {
        let (set, settings) = (&self.0, self.0.settings());
        let (name, size) = (file.file_stem().unwrap_or_default().to_string_lossy(), keys(&settings).limits.size);
        let read =
            read_file(file, size).and_then(|wasm| Ok((wasm, folder::read_settings(&file.with_extension("toml"))?)));
        let (wasm, text) = read.map_err(|error| LoadError::new(unreadable(&name, size, &error).error.message()))?;
        let mut settings = read_settings(&settings, &name, &text)?;
        // Its own folders are made when it starts.
        (settings.settings.allow.read, settings.settings.allow.write) = Default::default();
        let (name, source) = (set.full_name(&name), Source::new(file.display().to_string(), wasm));
        let program =
            set.factory.compile(&name, source.into(), (settings.settings.limits.compile, &set.compile_slots)).await?;
        Ok(Draft { name, program, settings, component: Arc::default(), place: None })
    }
}

impl Set {
    pub(super) fn unknown(&self, name: &str) -> PluginError {
        PluginError::Unknown(format!("{} has no member {name:.64}", self.name))
    }

    pub(super) fn no_earlier(&self, name: &str) -> String {
        format!("{} has no earlier version", self.full_name(name))
    }

    async fn change(
        self: &Arc<Self>,
        name: &str,
        change: Change,
        lists_failure: bool,
    ) -> Result<Accepted, PluginError> {
        let refused = |error: &dyn ToString| PluginError::Refused(error.to_string());
        self.policy().ok_or_else(|| refused(&self.down()))?;
        let check = |text: &str| read_settings(&self.settings(), name, text).map_err(|error| refused(&error.message));
        let (task, sha256) = match change {
            Change::Put { wasm, settings, config } => {
                manifest::Member::check_name(name).map_err(|why| refused(&why))?;
                PluginSet(self.clone()).check_size(wasm.len() as u64)?;
                settings.as_deref().map(check).transpose()?;
                let label = format!("{name}.wasm");
                let source = spawn_blocking(|| Source::new(label, wasm)).await.map_err(|error| refused(&error))?;
                let sha256 = source.sha256.clone();
                (Task::Put(source.into(), settings, config), Some(sha256))
            }
            _ if self.member(name).is_none() => return Err(self.unknown(name)),
            Change::Configure(text) => {
                check(&text)?;
                (
                    Task::Configure(text),
                    PluginSet(self.clone()).find(name).await.and_then(|it| it.pending.or(it.sha256)),
                )
            }
            Change::Rollback => {
                let is_busy = self.member(name).is_some_and(|member| !member.record().changes.is_empty());
                let (known, suspect) = self.member(name).map(|it| it.record().trust()).unwrap_or_default();
                let earlier = self.with_files(name, false, move |entry, set| {
                    let is_unrecorded = !suspect
                        && entry.stamp() == known
                        && entry.is_last_good(&entry.read(set.limits.size)?)? == Some(false);
                    Ok(entry.versions()?.into_iter().nth(usize::from(!is_unrecorded)).map(|(_, sha256)| sha256))
                });
                match earlier.await.map_err(|error| refused(&error))? {
                    None if !is_busy => return Err(PluginError::Unknown(self.no_earlier(name))),
                    earlier => (Task::Rollback, earlier),
                }
            }
            Change::Enable(enabled) => (Task::Enable(enabled), None),
            Change::Restart => (Task::Restart, None),
            Change::Remove => (Task::Remove, None),
        };
        // The table is locked until the change is in the queue, so that the member cannot leave it in between.
        let table = &mut *self.table.write();
        let member = match (table.members.get(name), &task) {
            (Some(member), _) => member.clone(),
            (None, Task::Put(..)) => self.add(table, name, Record::default()).map_err(PluginError::Refused)?,
            (None, _) => return Err(self.unknown(name)),
        };
        if member.record().changes.len() >= MOST_CHANGES && !task.closes() {
            return Err(refused(&format!("{} has too many changes waiting; try again", self.full_name(name))));
        }
        Ok(self.enqueue(member, task, sha256, lists_failure))
    }

    pub(super) fn enqueue(
        self: &Arc<Self>,
        member: Arc<Member>,
        task: Task,
        sha256: Option<String>,
        lists_failure: bool,
    ) -> Accepted {
        let (set, (done, last), closes) = (self.clone(), oneshot::channel(), u32::from(task.closes()));
        let earlier = member.update(|record| {
            if !record.stamp.has_wasm() && matches!(task, Task::Put(..)) {
                record.state = PluginState::Starting;
            }
            record.closings += closes;
            record.changes.push_back(sha256.clone());
            record.last_change.replace(last)
        });
        let task = tokio::spawn(async move {
            let _done: oneshot::Sender<()> = done;
            OptionFuture::from(earlier).await;
            let versions = || set.with_files(&member.name, false, |entry, _| entry.versions());
            let digests =
                |versions: io::Result<Vec<(u64, String)>>| versions.into_iter().flatten().map(|(_, sha256)| sha256);
            let before = digests(versions().await);
            member.record().note_cached(before);
            let outcome = set.carry_out(&member, task).await;
            set.trim_cache(&member, digests(versions().await).collect()).await;
            set.end_change(&member, closes, lists_failure && outcome.is_err());
            outcome
        });
        Accepted { sha256, task }
    }

    fn end_change(&self, member: &Member, closes: u32, is_listed: bool) {
        let table = &mut *self.table.write();
        let is_gone = member.update(|record| {
            record.changes.pop_front();
            record.closings -= closes;
            let is_gone = !record.stamp.has_wasm() && record.changes.is_empty();
            if is_gone {
                record.state = PluginState::Failed;
            }
            is_gone
        });
        if is_gone && !is_listed {
            table.members.remove(&member.name);
            table.folded.remove(&member.name.to_ascii_lowercase());
            self.generation.fetch_add(1, SeqCst);
        }
    }
}

impl Task {
    fn closes(&self) -> bool {
        matches!(self, Self::Enable(false) | Self::Remove)
    }
}
