//! `cotillion-host new`, the projects that it writes, the helpers, the guides, and the examples in several languages.

mod guides;
mod helpers;
mod new;
mod origin;
mod plugins;
mod polyglot;
mod same;
mod scaffold;
#[allow(dead_code, reason = "only some of it is used here")]
#[path = "../web_app/servers.rs"]
mod servers;
mod shop;
mod templates;
