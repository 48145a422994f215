//! An instance's one connection to a server, and what is done when it breaks.

mod dial;

use std::sync::Arc;
use std::time::Duration;

use bytesize::ByteSize;
use cotillion_lifecycle::{BoxError, Context, Hook, HookKind};
use parking_lot::Mutex;
use tokio::sync::MutexGuard;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

pub(super) use self::dial::{Address, Stream};
use super::config::Config;
use crate::instance::Definition;

/// How long a check waits for a connection that is in use, before it gives the last verdict again.
const WAIT_FOR_TURN: Duration = Duration::from_millis(100);

/// Why a connection cannot be used again.
#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error("the server did not answer in time")]
    TimedOut,
    /// The server closed the connection, turned it away, or broke the protocol.
    #[error("{0}")]
    Lost(String),
    /// We hung up, as the only way out of what a caller asked for. The server is not to blame.
    #[error("{0}")]
    HungUp(String),
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::Lost(error.to_string().to_lowercase())
    }
}

/// All that it takes to open a session. `T` is what is particular to the protocol.
pub(super) struct Server<T> {
    pub settings: T,
    pub definition: Arc<Definition>,
    /// For connecting and signing in, and for a readiness check.
    pub connect_timeout: Duration,
    /// For one call.
    pub timeout: Duration,
    pub max_reply: usize,
}

impl<T> Server<T> {
    pub fn too_large(&self) -> String {
        let limit = ByteSize(self.max_reply as u64);
        format!("the reply is over {limit}: ask for less at a time, or raise config.max-reply")
    }
}

/// How long to wait for a server.
#[derive(Clone)]
pub(super) struct Deadline {
    pub at: Instant,
    pub abandoned: Option<CancellationToken>,
}

impl Deadline {
    pub fn new(time: Duration) -> Self {
        Self { at: Instant::now() + time, abandoned: None }
    }

    pub fn of_caller(time: Duration, abandoned: CancellationToken) -> Self {
        Self { abandoned: Some(abandoned), ..Self::new(time) }
    }

    pub fn is_abandoned(&self) -> bool {
        self.abandoned.as_ref().is_some_and(CancellationToken::is_cancelled)
    }

    /// The outer error says that the deadline has passed, or that the caller has given up.
    pub async fn wait<T>(&self, work: impl Future<Output = T>) -> Result<T, Fault> {
        let work = timeout_at(self.at, work);
        let outcome = match &self.abandoned {
            Some(abandoned) => abandoned.run_until_cancelled(work).await,
            None => Some(work.await),
        };
        outcome.ok_or_else(|| Fault::HungUp("the caller has given up".to_owned()))?.map_err(|_| Fault::TimedOut)
    }
}

/// A protocol, spoken over one connection.
pub(super) trait Session: Send + Sized + 'static {
    /// The server's name in messages.
    const SERVER: &str;
    /// It displays as the server's address.
    type Settings: std::fmt::Display + Send + Sync;

    /// Returns the settings, and the `connect-timeout` that the URL asks for.
    fn settings(config: Config<'_>, name: &str) -> Result<(Self::Settings, Option<Duration>), String>;
    /// Connects and signs in, within the `connect_timeout`.
    fn open(server: &Arc<Server<Self::Settings>>) -> impl Future<Output = Result<Self, Fault>> + Send;
    /// The inner error says why a server that answers is not ready.
    fn check(&mut self) -> impl Future<Output = Result<Result<(), String>, Fault>> + Send;
    /// Whether the server has neither spoken nor hung up since the last reply.
    fn is_quiet(&mut self) -> bool;
    /// Whether it should make way for a new one.
    fn is_spent(&self) -> bool;
}

pub(super) struct Connection<S: Session> {
    pub server: Arc<Server<S::Settings>>,
    context: Context,
    slot: tokio::sync::Mutex<Option<S>>,
    verdict: Mutex<Result<(), String>>,
}

/// The session, in use. It is closed unless it is given back, so no exchange is ever left half done in it.
pub(super) struct SessionGuard<'a, S: Session> {
    pub session: S,
    slot: MutexGuard<'a, Option<S>>,
    connection: &'a Connection<S>,
}

impl<S: Session> Connection<S> {
    pub async fn start(context: Context, definition: Arc<Definition>) -> Result<Arc<Self>, BoxError> {
        let config = Config(definition.settings());
        let (settings, in_url) = S::settings(config, definition.name())?;
        let ByteSize(max_reply) = config.size("max-reply")?.unwrap_or(ByteSize::mib(16));
        if max_reply < 4096 {
            return Err("config.max-reply must be at least 4 KiB".into());
        }
        let server = Arc::new(Server {
            settings,
            // Together the defaults stay under `limits.call`, at which the host kills the instance.
            connect_timeout: config.duration("connect-timeout")?.or(in_url).unwrap_or(Duration::from_secs(5)),
            timeout: config.duration("timeout")?.unwrap_or(Duration::from_secs(20)),
            max_reply: max_reply.try_into().unwrap_or(usize::MAX),
            definition,
        });
        let this = Arc::new(Self { server, context, slot: None.into(), verdict: Ok(()).into() });
        this.context.set_abortable(true);
        *this.slot.lock().await = Some(this.context.abort_signal().unless_fired(this.open()).await??);

        let hook = Hook::new(HookKind::Readiness, "connection").description(format!("{} answers", S::SERVER));
        let checked = Arc::downgrade(&this);
        this.context.register(hook, move |_| {
            let this = checked.upgrade();
            async move {
                let this = this.ok_or_else(|| "it has stopped".to_owned())?;
                this.check().await;
                let verdict = this.verdict.lock().clone();
                Ok(verdict.map(|()| None).map_err(|why| this.server.definition.log.clean(&why))?)
            }
        })?;
        Ok(this)
    }

    /// For an exchange that does not depend on earlier ones.
    ///
    /// A connection that the server closed while it was idle is replaced first, which the caller need not know of:
    /// nothing of theirs was sent on it.
    pub async fn take(&self) -> Result<SessionGuard<'_, S>, Fault> {
        self.renew(self.slot.lock().await).await
    }

    /// For an exchange on the same session as the one before.
    pub async fn resume(&self) -> Result<SessionGuard<'_, S>, Fault> {
        let mut slot = self.slot.lock().await;
        let closed = || Fault::Lost(format!("the connection to {} has been closed", self.name()));
        Ok(SessionGuard { session: slot.take().ok_or_else(closed)?, slot, connection: self })
    }

    async fn renew<'a>(&'a self, mut slot: MutexGuard<'a, Option<S>>) -> Result<SessionGuard<'a, S>, Fault> {
        if slot.take_if(|session| !session.is_quiet()).is_some() {
            self.server.definition.log.warn(&format!("lost the idle connection to {}; connecting again", self.name()));
        }
        let session = match slot.take() {
            Some(session) => session,
            None => Box::pin(self.open()).await.map_err(|message| self.report(message))?,
        };
        Ok(SessionGuard { session, slot, connection: self })
    }

    async fn check(&self) {
        let Ok(slot) = timeout(WAIT_FOR_TURN, self.slot.lock()).await else { return };
        // This stands if the check is dropped.
        let mut last = scopeguard::guard(Err(Fault::TimedOut.to_string()), |verdict| *self.verdict.lock() = verdict);
        let verdict = async {
            let mut guard = self.renew(slot).await?;
            let verdict = guard.session.check().await;
            guard.give_back(verdict)
        };
        *last = verdict.await.unwrap_or_else(|fault| Err(fault.to_string()));
    }

    async fn open(&self) -> Result<S, String> {
        S::open(&self.server).await.map_err(|fault| format!("cannot connect to {}: {fault}", self.name()))
    }

    /// Leaves recovery to the lifecycle, which replaces the instance with a backoff.
    fn report(&self, message: String) -> Fault {
        let message = self.server.definition.log.clean(&message);
        self.context.fail(message.clone());
        Fault::Lost(message)
    }

    fn name(&self) -> String {
        format!("{} at {}", S::SERVER, self.server.settings)
    }
}

impl<S: Session> SessionGuard<'_, S> {
    /// Keeps the session for the next call, unless `outcome` is a fault.
    pub fn give_back<T>(self, outcome: Result<T, Fault>) -> Result<T, Fault> {
        let Self { session, mut slot, connection } = self;
        *slot = Some(session).filter(|session| outcome.is_ok() && !session.is_spent());
        outcome.map_err(|fault| match fault {
            Fault::HungUp(_) => fault,
            _ => connection.report(format!("lost the connection to {}: {fault}", connection.name())),
        })
    }
}
