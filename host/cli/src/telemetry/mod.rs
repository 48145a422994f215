//! The consumers of the system's events. None of them knows the host or acts on it.

pub mod event_file;
pub mod event_log;
pub mod event_metrics;
pub mod systemd;
pub mod timeline;
pub mod traces;
