//! What the instances of one version of a component share.

use std::sync::Arc;

use super::holdings::Descriptors;
use super::lookup::Resolver;
use super::network::Network;
use super::outgoing::Client;
use super::trust::Trust;
use crate::manifest::Settings;
use crate::telemetry::Log;

/// The grants and limits of one version of a component.
pub(crate) struct Policy {
    pub(super) settings: Arc<Settings>,
    pub(super) log: Arc<Log>,
    pub(super) trust: Trust,
    pub(super) network: Network,
    pub(super) resolver: Resolver,
    pub(super) descriptors: Arc<Descriptors>,
    pub(super) client: Client,
}

impl Policy {
    /// Logs a denial, with the line that would allow it.
    pub(super) fn deny(&self, action: &str, key: &str, pattern: &str) {
        self.log.warn(&format!("was denied {action}; to allow it, add {key} = [\"{pattern}\"]"));
    }
}
