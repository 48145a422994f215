//! The rules of docs/lifecycle.md and docs/health.md, on native components in paused time.

mod definition;
mod drain;
mod driver;
mod exit;
mod health;
mod notation;
mod pools;
mod properties;
mod reload;
mod replacement;
mod rig;
mod scenarios;
mod supervision;
