//! A client's connection to a server, shared by the PostgreSQL and Redis components.
//!
//! Every wait has a deadline, so a dead or silent server cannot hang an instance.

mod address;
mod deadline;
mod dial;
mod limits;
mod stream;

use std::fmt;

use bytesize::ByteSize;
use cotillion_sdk::anyhow::anyhow;
use cotillion_sdk::{Context, Result};

pub use address::{Address, ServerUrl};
pub use deadline::Deadline;
pub use limits::Limits;
pub use stream::Stream;

/// Why a connection cannot be used again.
#[derive(Debug)]
pub enum Fault {
    /// The server said nothing in time.
    TimedOut,
    /// The server closed the connection, turned it away, or broke the protocol.
    Lost(String),
    /// We hung up, as the only way out of what a caller asked for. The server is not to blame.
    Abandoned(String),
}

impl Fault {
    /// A reply has outgrown [`Limits::max_reply`].
    pub fn too_large(limits: &Limits) -> Self {
        let limit = ByteSize(limits.max_reply as u64);
        Fault::Abandoned(format!("the reply is over {limit}: ask for less at a time, or raise config.max-reply"))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Fault::TimedOut => f.write_str("the server did not answer in time"),
            Fault::Lost(cause) | Fault::Abandoned(cause) => f.write_str(cause),
        }
    }
}

impl std::error::Error for Fault {}

/// A protocol, spoken over one connection.
pub trait Session: Sized {
    /// The server's name in messages.
    const SERVER: &str;
    /// What it takes to open a session.
    type Settings;

    fn address(settings: &Self::Settings) -> &Address;
    /// Connects and signs in, within [`Limits::connect_timeout`].
    fn open(settings: &Self::Settings, limits: Limits) -> Result<Self, Fault>;
    fn stream(&mut self) -> &mut Stream;
}

/// An instance's one session, and what to do when it breaks.
pub struct Connection<S: Session> {
    context: Context,
    settings: S::Settings,
    limits: Limits,
    session: Option<S>,
}

impl<S: Session> Connection<S> {
    /// Opens the session, with the [`Limits`] in the component's `config`.
    pub fn open(context: Context, settings: S::Settings) -> Result<Self> {
        let limits = Limits::from_config(&context)?;
        let mut connection = Connection { context, settings, limits, session: None };
        connection.connect().map_err(|message| anyhow!(message))?;
        Ok(connection)
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    /// Runs an exchange that does not depend on earlier ones.
    ///
    /// A connection that the server closed while it was idle is replaced first, which the caller
    /// need not know of: nothing of theirs was sent on it.
    pub fn run<T>(&mut self, exchange: impl FnOnce(&mut S) -> Result<T, Fault>) -> Result<T, Fault> {
        if self.session.take_if(|session| !session.stream().is_quiet()).is_some() {
            eprintln!("lost the idle connection to {}; connecting again", self.server());
        }
        if self.session.is_none() {
            self.connect().map_err(|message| self.report(message))?;
        }
        self.resume(exchange)
    }

    /// Runs an exchange on the same session as the one before, or not at all.
    pub fn resume<T>(&mut self, exchange: impl FnOnce(&mut S) -> Result<T, Fault>) -> Result<T, Fault> {
        let Some(session) = &mut self.session else {
            return Err(Fault::Lost(format!("the connection to {} has been closed", self.server())));
        };
        exchange(session).map_err(|fault| {
            self.session = None;
            match fault {
                Fault::Abandoned(_) => fault,
                _ => self.report(format!("lost the connection to {}: {fault}", self.server())),
            }
        })
    }

    /// Takes the session away, for a last word.
    pub fn close(&mut self) -> Option<S> {
        self.session.take()
    }

    fn connect(&mut self) -> Result<(), String> {
        let session = S::open(&self.settings, self.limits);
        self.session = Some(session.map_err(|fault| format!("cannot connect to {}: {fault}", self.server()))?);
        Ok(())
    }

    /// Leaves recovery to the host, whose policy replaces the instance with a backoff.
    fn report(&self, message: String) -> Fault {
        self.context.fail(&message);
        Fault::Lost(message)
    }

    fn server(&self) -> String {
        format!("{} at {}", S::SERVER, S::address(&self.settings))
    }
}
