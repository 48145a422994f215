use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use cotillion_sdk::{Context, Result, ensure};

/// How long to wait for a server, and how much to take from it.
#[derive(Clone, Copy)]
pub struct Limits {
    /// For connecting and signing in, and for a readiness check.
    pub connect_timeout: Duration,
    /// For one call.
    pub timeout: Duration,
    /// Bytes in the reply to one call.
    pub max_reply: usize,
}

impl Limits {
    pub(crate) fn from_config(context: &Context) -> Result<Self> {
        // Together the defaults stay under the host's `limits.call`, at which it kills the instance.
        let Timeout(connect_timeout) = context.config_or("connect-timeout", Timeout(Duration::from_secs(5)))?;
        let Timeout(timeout) = context.config_or("timeout", Timeout(Duration::from_secs(20)))?;
        let ByteSize(max_reply) = context.config_or("max-reply", ByteSize::mib(16))?;
        ensure!(max_reply >= 4096, "config.max-reply must be at least 4 KiB");
        Ok(Limits { connect_timeout, timeout, max_reply: usize::try_from(max_reply).unwrap_or(usize::MAX) })
    }
}

/// A duration as the manifest writes one.
struct Timeout(Duration);

impl FromStr for Timeout {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let duration = text.parse().map(Duration::from_millis).or_else(|_| humantime::parse_duration(text));
        let duration = duration.ok().filter(|duration| !duration.is_zero());
        duration.map(Timeout).ok_or(r#"give a time above zero, in milliseconds or as in "1.5s""#)
    }
}
