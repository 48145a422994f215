//! What follows the failure of an instance.

use std::time::Duration;

use super::version::{InstanceState, Stage};
use super::{Cause, InstanceId, Machine, Phase};
use crate::pool::VersionId;
use crate::{Error, ErrorKind, OnFailure};

impl Machine {
    pub(super) fn report(&mut self, id: InstanceId, error: Error, cause: Cause, has_clients: bool) {
        let (now, died) = (self.now, matches!(cause, Cause::Died | Cause::DiedInCall));
        let Some(instance) = self.instance(id) else { return };
        let (uptime, is_stopping) = match instance.state {
            InstanceState::Dying | InstanceState::Stopped { result: Ok(()), .. } => return,
            _ if cause == Cause::Worn => return self.renew(id),
            _ if cause == Cause::Contained => return self.record_failure(id.version, error),
            InstanceState::Starting { .. } | InstanceState::Started => return self.fail_launch(id, error, !died),
            InstanceState::Serving { since } => (Some(now - since), false),
            _ => (None, instance.job.is_some()),
        };
        let is_repeated = died && instance.is_overdue;
        instance.is_overdue |= cause == Cause::Overdue;
        let (version, is_current) = (&self.versions[&id.version], self.is_in_tree(id.version));
        let is_new = !is_current && version.paused.is_some();
        let is_handled = version.has_successor_for(id.index) || !version.is_supervised;
        if cause != Cause::Stale && !is_repeated && (died || is_current || is_new) {
            self.record_failure(id.version, error.clone());
        }
        if died && is_stopping {
            self.set_state(id, InstanceState::Stopped { result: Err(error.clone()), lives: false });
        } else if died {
            self.kill(id);
        }
        match uptime {
            Some(_) if is_new => self.interrupt_reload(&error),
            Some(uptime) if !is_handled => self.supervise(id, error, cause, uptime, has_clients),
            // A successor that was taking its time is needed now.
            Some(_) => self.wake_replacements(),
            None => {}
        }
    }

    fn supervise(&mut self, id: InstanceId, error: Error, cause: Cause, uptime: Duration, has_clients: bool) {
        let version = &self.versions[&id.version];
        // One that is on its way out is kept working, but is no reason to disturb the others.
        let is_leaving = self.is_stopping() || version.stage() != Stage::Serving || !self.is_in_tree(id.version);
        let policy = match version.options.on_failure {
            _ if cause == Cause::Stale => OnFailure::Restart,
            OnFailure::RestartDependents if is_leaving => OnFailure::Restart,
            OnFailure::RestartSystem | OnFailure::Exit if is_leaving && self.is_stopping() => OnFailure::Ignore,
            OnFailure::RestartSystem | OnFailure::Exit if is_leaving => OnFailure::Restart,
            policy => policy,
        };
        let replaces = matches!(policy, OnFailure::Restart | OnFailure::RestartDependents);
        let is_counted = !matches!(cause, Cause::DiedInCall | Cause::Stale | Cause::Overdue);
        // Listeners open before the start has ended, and a client must not be able to fail it.
        let is_excused = !version.options.critical || cause == Cause::Stale || replaces && !is_counted && has_clients;
        if self.phase == Phase::Starting && !is_excused {
            return self.fail_start(error);
        }
        match policy {
            _ if !matches!(self.phase, Phase::Starting | Phase::Running | Phase::Draining) => return,
            OnFailure::Ignore => return,
            OnFailure::Restart if cause == Cause::Overdue => return self.renew(id),
            OnFailure::Exit => return self.exit_for(id.version, error),
            OnFailure::Restart | OnFailure::RestartDependents | OnFailure::RestartSystem => {}
        }
        let backoff = is_counted.then(|| self.count_failure(id.version, id.index, uptime)).flatten();
        if is_counted && backoff.is_none() {
            self.give_up(id.version, &error);
            if !self.is_stopping() {
                self.dismiss(id);
            }
        } else if replaces {
            self.repair(id, backoff, policy == OnFailure::RestartDependents && self.phase == Phase::Running);
        } else {
            self.restart_system(self.versions[&id.version].name.clone(), backoff.unwrap_or_default());
        }
    }

    pub(super) fn exit_for(&mut self, version: VersionId, error: Error) {
        self.begin_exit(&format!("{} failed", self.versions[&version].name), Some(error));
    }

    pub(super) fn give_up(&mut self, id: VersionId, error: &Error) {
        let ends_system = self.is_in_tree(id) && !self.is_stopping();
        let version = self.edit(id);
        let message = format!("The component {} failed again after its last allowed restart: {error}", version.name);
        let error = version.last_error.insert(Error::new(ErrorKind::Host, message)).clone();
        if version.options.critical && ends_system {
            self.exit_for(id, error);
        }
    }
}
