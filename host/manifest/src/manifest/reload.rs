//! The differences between two manifests that a reload cannot apply.

use super::{Component, Manifest};
use crate::diagnostic::Diagnostic;
use crate::parse::Value;
use crate::settings::Document;
use crate::settings::system::System;

impl Manifest {
    /// An error for each change from this manifest to `new` that a reload cannot make, or that a reload of `only`
    /// that component cannot make.
    pub fn reload_refusals(&self, new: &Manifest, only: Option<&str>) -> Vec<Diagnostic> {
        let refuse = |key: &String| {
            new.system_diagnostic(key, format!("a change to `{key}` needs a new process"))
                .help("restart the host, or put the old value back")
        };
        let changes = self.system_settings().fixed_changes(&new.system_settings());
        let emptied = new.empty_files.iter().filter(|(path, _)| !self.empty_files.contains_key(*path));
        let emptied = emptied.map(|(_, error)| error.clone());
        changes.iter().map(refuse).chain(emptied).chain(only.and_then(|only| self.refusal_alone(new, only))).collect()
    }

    /// Every key outside the components.
    fn system_settings(&self) -> Document {
        let system = System { name: Some(self.name.clone()), order: Some(self.order.clone()), timeouts: self.timeouts };
        let (admin, shutdown) = (self.admin.clone(), self.shutdown.clone());
        Document { system, admin, shutdown, engine: self.engine, ..Document::default() }
    }

    fn refusal_alone(&self, new: &Manifest, only: &str) -> Option<Diagnostic> {
        if !new.components.contains_key(only) {
            return Some(Diagnostic::new(format!("the manifest has no component named {only}")));
        }
        let same_reach = |was: &Component| {
            let is = &new.components[&was.name];
            was.name == only || (was.guarded == is.guarded && was.settings.uses == is.settings.uses)
        };
        (self.order != new.order || !self.components.values().all(same_reach)).then(|| {
            let why = "the order, or what other components may reach, has changed";
            Diagnostic::new(format!("{only} cannot be reloaded alone: {why}")).help("reload with no name")
        })
    }
}
