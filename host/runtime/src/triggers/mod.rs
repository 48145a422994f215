//! What calls guests. Each of these is a [`Trigger`](crate::component::Trigger), and knows nothing of the others.

pub(crate) mod command;
pub(crate) mod http;
pub(crate) mod schedule;
pub(crate) mod service;
pub(crate) mod worker;
