//! Every key of `system.toml`, each declared once. The `table!` macro explains how to add one.

pub mod allow;
pub mod component;
pub mod listener;
pub mod order;
pub mod routing;
pub mod schedule;
pub mod set;
pub mod signal;
pub mod system;

use std::collections::BTreeMap;

use crate::parse::Node;
use crate::parse::declare::table;

table! {
    /// The whole file.
    pub struct Document {
        /// The system as a whole.
        system: system::System;
        /// One table for each component.
        [reloadable] components: BTreeMap<String, component::Settings> => |it| it.map(component::read);
        /// One table for each plugin set.
        [reloadable] plugins: BTreeMap<String, set::SetTable>;
        /// One table for each port that has routes.
        [reloadable] listeners: BTreeMap<String, listener::Listener>;
        /// Health, status, metrics and control.
        admin: system::Admin;
        /// Signals and the drain.
        shutdown: system::Shutdown;
        /// How components are compiled.
        engine: system::Engine;
    }
}

/// The tables of the components and the sets, as they come in the file.
pub fn tables<'a>(root: &Node<'a>) -> Vec<Node<'a>> {
    let mut tables: Vec<_> = root.child("components").entries().chain(root.child("plugins").entries()).collect();
    tables.sort_by_key(Node::offset);
    tables
}
