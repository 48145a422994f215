use std::fmt::Display;
use std::str::FromStr;

use anyhow::anyhow;
use wasip2::io::poll::Pollable;

use crate::bindings::types;
use crate::{Result, Signal};

/// One instance's link to the host. Clones are cheap.
#[derive(Clone, Debug)]
pub struct Context(pub(crate) &'static types::Context);

/// Keeps a drain waiting until it is dropped. See [`Context::begin_request`].
#[derive(Debug)]
#[must_use = "the request ends when this is dropped"]
pub struct InFlight {
    _held: types::InFlight,
}

/// Keeps an instance for one caller until it is dropped. See [`Context::reserve`].
#[derive(Debug)]
#[must_use = "the reservation ends when this is dropped"]
pub struct Reservation {
    _held: types::Reservation,
}

impl Context {
    /// The resource is never dropped, so it lasts as long as the instance, whether or not the component keeps it.
    #[doc(hidden)]
    pub fn new(context: types::Context) -> Self {
        Context(Box::leak(Box::new(context)))
    }

    /// The component's name in the manifest.
    pub fn name(&self) -> String {
        self.0.name()
    }

    /// Which of the component's instances this is, counted from 0.
    pub fn instance(&self) -> u32 {
        self.0.instance()
    }

    /// A value from the component's `config` table.
    pub fn config(&self, key: &str) -> Option<String> {
        self.0.config(key)
    }

    /// A value that must be in the `config` table, parsed. An error names the key, never the value.
    pub fn require<T: FromStr<Err: Display>>(&self, key: &str) -> Result<T> {
        self.parse(key)?.ok_or_else(|| anyhow!("config.{key} is missing: add it to [components.{}]", self.name()))
    }

    /// A value from the `config` table, parsed, or `default` if the key is not there.
    pub fn config_or<T: FromStr<Err: Display>>(&self, key: &str, default: T) -> Result<T> {
        Ok(self.parse(key)?.unwrap_or(default))
    }

    fn parse<T: FromStr<Err: Display>>(&self, key: &str) -> Result<Option<T>> {
        let parsed = self.config(key).map(|text| text.parse()).transpose();
        parsed.map_err(|error| anyhow!("config.{key} is not valid: {error}"))
    }

    /// Fires when an [abortable](crate::Component::abortable) start should give up.
    pub fn abort_signal(&self) -> Signal {
        Signal(self.0.abort_signal())
    }

    /// Fires when the system begins to drain.
    pub fn drain_signal(&self) -> Signal {
        Signal(self.0.drain_signal())
    }

    /// Fires when it is this instance's turn to stop.
    pub fn stop_signal(&self) -> Signal {
        Signal(self.0.stop_signal())
    }

    /// Reports a failure that the component cannot recover from by itself, such as a lost
    /// connection. The current call carries on, and then the `on-failure` policy applies.
    pub fn fail(&self, error: impl Display) {
        self.0.fail(&format!("{error:#}"));
    }

    /// Counts work that the host did not deliver, such as a request on the component's own socket.
    pub fn begin_request(&self) -> InFlight {
        InFlight { _held: self.0.begin_request() }
    }

    /// From the end of the current call, this instance takes only calls on the resources that the
    /// call returns. Keep the reservation inside such a resource, so that both end together.
    pub fn reserve(&self) -> Reservation {
        Reservation { _held: self.0.reserve() }
    }

    /// Ready while a call or a check is waiting for this instance, so that `work` can return early.
    pub fn call_waiting(&self) -> Pollable {
        self.0.call_waiting()
    }
}
