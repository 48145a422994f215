//! Why guest code is run, which decides its time limit and what its death means.

use cotillion_lifecycle::Cause;
use humantime::format_duration;

use super::Instance;
use crate::http::{Overrun, Pace};

pub(crate) enum Purpose {
    Instantiation,
    Abortable,
    Check,
    Call,
    Destructor,
    Request(Pace),
    /// Letting out what it has written, which bounds itself.
    Flush,
    /// A start, stop, run, unit of work or hook. Any limit on these is the lifecycle's.
    Unlimited,
}

impl Purpose {
    /// Whether another component or a client asked for it (rule 27).
    pub(super) fn is_asked(&self) -> bool {
        matches!(self, Self::Call | Self::Destructor | Self::Request(_))
    }

    pub(super) fn cause(&self) -> Cause {
        if self.is_asked() { Cause::DiedInCall } else { Cause::Died }
    }

    /// Resolves when the time is up, with the message for the kill.
    pub(super) async fn overrun(&self, instance: &Instance) -> String {
        let (name, limit) = (instance.name(), instance.version.settings.limits.call);
        let what = match self {
            Self::Instantiation => "its instantiation",
            Self::Abortable => "`abortable`",
            Self::Check => "a check",
            Self::Call => "a call",
            Self::Destructor => "a destructor",
            Self::Request(pace) => match pace.overrun(&instance.version).await {
                Overrun::Limit => "a request",
                Overrun::Drain => return format!("The component {name} was killed: a request outlasted the drain"),
            },
            Self::Flush | Self::Unlimited => std::future::pending().await,
        };
        if !matches!(self, Self::Request(_)) {
            tokio::time::sleep(limit).await;
        }
        format!("The component {name} was killed: {what} outlasted `limits.call`, {}", format_duration(limit))
    }
}
