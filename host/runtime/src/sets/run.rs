//! Starting, replacing and stopping a member's instances. Whoever calls these holds the member's turn.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use cotillion_lifecycle::{Component, Error, ErrorKind, Event, EventKind, Step, System, defaults};
use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{Draft, Member, PluginState, Policy, Set, keys};
use crate::error::LoadError;
use crate::instance::Membership;
use crate::manifest::{self, Settings};
use crate::program::Program;

/// A version of a member that is ready to be linked.
#[derive(Clone)]
pub(super) struct Compiled {
    pub program: Arc<Program>,
    pub settings: String,
    pub generation: u64,
}

#[derive(Clone)]
pub(super) struct Running {
    pub system: Arc<System>,
    pub policy: Arc<Policy>,
    pub version: Compiled,
}

/// Writes a version to the folder, between its start and its first call. An error fails that start.
pub(super) type Publish = BoxFuture<'static, std::io::Result<()>>;

pub(super) struct Failure {
    pub error: Error,
    /// Another try would go the same way, or cost too much.
    pub is_lasting: bool,
}

impl Failure {
    pub fn lasting(error: LoadError) -> Self {
        Self { error: error.into_error(), is_lasting: true }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, is_lasting: false }
    }
}

pub(super) fn read_settings(set: &Settings, name: &str, text: &str) -> Result<manifest::Member, LoadError> {
    manifest::Member::read(set, name, text).map_err(|diagnostic| {
        let line = diagnostic.line().map(|line| format!(", line {line}")).unwrap_or_default();
        LoadError::new(format!("{name}.toml{line}: {}", diagnostic.message()))
    })
}

impl Set {
    pub(super) fn down(&self) -> Error {
        Error::new(ErrorKind::Abort, format!("the set {} is not running", self.name))
    }

    /// Starts a version, in place of any that is running. If it fails, that one goes on.
    pub(super) async fn run(
        self: &Arc<Self>,
        member: &Arc<Member>,
        version: Compiled,
        publish: Option<Publish>,
    ) -> Result<(), Failure> {
        let policy = self.policy().ok_or_else(|| self.down())?;
        let outcome = self.run_under(member, policy, version, publish).await;
        // The set may have been replaced or stopped meanwhile, by something that did not know of this start.
        Box::pin(self.follow_policy(member)).await;
        outcome
    }

    /// Brings a member that is running under an old policy under the current one, or else stops it.
    pub(super) async fn follow_policy(self: &Arc<Self>, member: &Arc<Member>) {
        while let Some(Running { version, .. }) =
            { member.record().running.clone() }.filter(|it| !self.is_under(&it.policy))
        {
            let outcome = match self.policy().filter(|_| member.record().state == PluginState::Running) {
                Some(policy) => self.run_under(member, policy, version, None).await,
                None => Err(self.down().into()),
            };
            match outcome {
                Ok(()) => continue,
                Err(failure) if failure.error.kind() == ErrorKind::Abort => {
                    member.shift(PluginState::Running, PluginState::Idle)
                }
                Err(failure) => {
                    (self.refuse(member, failure), member.shift(PluginState::Running, PluginState::Failed)).1
                }
            };
            self.stop(member).await;
        }
    }

    async fn run_under(
        self: &Arc<Self>,
        member: &Arc<Member>,
        policy: Arc<Policy>,
        version: Compiled,
        publish: Option<Publish>,
    ) -> Result<(), Failure> {
        let (set, draft) = (self.clone(), (member.clone(), policy.clone(), version.clone()));
        let made = tokio::task::spawn_blocking(move || set.make(&draft.0, &draft.1, draft.2)).await;
        // What its callers want may change with any reload, and asking again costs little.
        let component = made.map_err(Error::component)?.map_err(LoadError::into_error)?;
        let steps = Step::sequence([component.into()].into_iter().chain(publish.map(publishing)));
        let earlier = member.record().running.as_ref().map(|it| it.system.clone());
        let system = match earlier {
            Some(system) => {
                let (switch, switched) = oneshot::channel();
                let reloaded = system.reload(steps, move || _ = switch.send(()));
                // The old version drains in its own time.
                if switched.await.is_err() {
                    reloaded.await?;
                }
                system
            }
            None => {
                let system = self.system(member, steps, policy.definition.settings())?;
                let running = Running { system: system.clone(), policy: policy.clone(), version: version.clone() };
                member.record().running = Some(running);
                drop(system.start_or_exit());
                if let Err(error) = system.warmed().await {
                    let error = system.exit("failure").await.err().unwrap_or(error);
                    member.record().running = None;
                    return Err(error.into());
                }
                tokio::spawn(self.clone().await_exit(member.clone(), Arc::downgrade(&system), system.exited()));
                system
            }
        };
        member.used.store(self.millis(Instant::now()), Relaxed);
        let program = &version.program;
        let summary = (program.sha256.clone(), program.exports.iter().map(|it| it.name.clone()).collect());
        let _old = member.update(|record| {
            record.state = if record.state == PluginState::Disabled { record.state } else { PluginState::Running };
            record.version = Some(summary);
            record.running.replace(Running { system, policy, version })
        });
        self.announce(member);
        self.evict(member);
        Ok(())
    }

    fn make(&self, member: &Member, policy: &Policy, version: Compiled) -> Result<Component, LoadError> {
        let (set, Compiled { program, settings, generation }) = (&policy.definition, version);
        let settings = read_settings(set.settings(), &member.name, &settings)?;
        for folder in own_folders(set.settings(), &settings.settings, false) {
            std::fs::create_dir_all(folder)
                .map_err(|error| LoadError::new(format!("cannot make its folder: {error}")))?;
        }
        let (context, name) = (policy.context.clone(), member.name.clone());
        let place = Some((Membership { context, version: set.spec.id, name, generation }, member.journal.clone()));
        let (name, component) = (self.full_name(&member.name), member.component.clone());
        self.factory.clone().make(set, Draft { name, program, settings, component, place })
    }

    fn system(self: &Arc<Self>, member: &Arc<Member>, steps: Step, settings: &Settings) -> Result<Arc<System>, Error> {
        let hooks_timeout = settings.timeouts.stop.unwrap_or(defaults::AWAITED_STOP);
        let system = System::builder().step(steps).drain_timeout(drain_timeout(settings)).hooks_timeout(hooks_timeout);
        let (system, name) = (system.build().map_err(Error::component)?, self.full_name(&member.name));
        let (set, member) = (Arc::downgrade(self), Arc::downgrade(member));
        system.listen(move |Event { kind, name: whose, .. }| {
            let Some((set, member)) = set.upgrade().zip(member.upgrade()).filter(|_| *whose == name) else { return };
            if let EventKind::ComponentFailed { error }
            | EventKind::ComponentStopFailed { error, .. }
            | EventKind::HookFinished { error: Some(error), .. } = kind
            {
                member.note_failure(error);
            }
            set.emit(&member.name, kind.clone());
        });
        Ok(Arc::new(system))
    }

    /// A member's system ends by itself once it has used up `restart.limit`.
    async fn await_exit(
        self: Arc<Self>,
        member: Arc<Member>,
        system: std::sync::Weak<System>,
        exited: impl Future<Output = Result<(), Error>>,
    ) {
        let Err(error) = exited.await else { return };
        let _turn = member.turn.lock().await;
        let ended = member.record().running.take_if(|it| Arc::as_ptr(&it.system) == system.as_ptr());
        if ended.is_some() && member.shift(PluginState::Running, PluginState::Failed) {
            self.refuse(&member, Failure { error, is_lasting: true });
        }
    }

    /// Lets its calls end, and stops its instances. It must be in a state that takes no calls.
    pub(super) async fn stop(&self, member: &Member) {
        let Some(Running { system, policy, .. }) = ({ member.record().running.clone() }) else { return };
        if let Some(version) = member.component.serving() {
            let limit = drain_timeout(policy.definition.settings());
            _ = tokio::time::timeout(limit, version.pool.idle(version.spec.id)).await;
        }
        _ = system.exit("stop").await;
        let _stopped = member.record().running.take();
    }

    /// Makes a member idle, and stops it unless a call comes first.
    pub(super) fn rest(self: &Arc<Self>, member: &Arc<Member>) {
        let (set, member) = (self.clone(), member.clone());
        if member.shift(PluginState::Running, PluginState::Idle) {
            tokio::spawn(async move {
                let _turn = member.turn.lock().await;
                if member.record().state == PluginState::Idle {
                    set.stop(&member).await;
                }
            });
        }
    }

    /// Keeps to `limits.active`, now that `newest` has started.
    fn evict(self: &Arc<Self>, newest: &Arc<Member>) {
        let (limit, table) = (keys(&self.settings()).limits.active as usize, self.table.read());
        if table.members.len() <= limit {
            return;
        }
        let mut others: Vec<_> =
            table.members.values().filter(|it| it.is_open() && !Arc::ptr_eq(it, newest)).cloned().collect();
        drop(table);
        if others.len() >= limit {
            others.sort_by_cached_key(|member| (member.is_busy(), member.used.load(Relaxed)));
            others[..=others.len() - limit].iter().for_each(|member| self.rest(member));
        }
    }
}

impl Member {
    /// Whether a call is in it, or waiting for it.
    pub(super) fn is_busy(&self) -> bool {
        self.serving().is_some_and(|version| version.pool.idle(version.spec.id).now_or_never().is_none())
    }
}

/// The granted folders whose paths have the member's name.
pub(super) fn own_folders<'a>(
    set: &'a Settings,
    member: &'a Settings,
    written_only: bool,
) -> impl Iterator<Item = &'a std::path::Path> {
    let read = set.allow.read.iter().zip(&member.allow.read).filter(move |_| !written_only);
    let granted = set.allow.write.iter().zip(&member.allow.write).chain(read);
    granted.filter(|(shared, own)| shared.host != own.host).map(|(_, own)| &*own.host)
}

fn drain_timeout(settings: &Settings) -> Duration {
    defaults::DRAIN_TIMEOUT.max(settings.limits.call)
}

/// A step of the member's system, so that no version serves which a restart would not find.
fn publishing(publish: Publish) -> Step {
    let publish = Mutex::new(Some(publish));
    let start = move |_| {
        let publish = publish.lock().take();
        async move {
            let written = futures::future::OptionFuture::from(publish).await.transpose();
            Ok(written.map(drop).map_err(|error| format!("it cannot be written to the set's folder: {error}"))?)
        }
    };
    Component::new("publish").start(start).into()
}
