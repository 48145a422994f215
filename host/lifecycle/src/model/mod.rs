//! The plain data that every other layer speaks in: errors, events, reports and policies.

pub(crate) mod error;
pub(crate) mod event;
pub(crate) mod health;
pub(crate) mod hook;
pub(crate) mod pending;
pub(crate) mod policy;
pub(crate) mod signal;
pub(crate) mod wording;
