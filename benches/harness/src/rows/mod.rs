//! The benchmarks. Each checks its contenders' answers, and panics on a wrong one.

mod calls;
mod cores;
mod http;
mod kill;
mod plugins;
mod process;
mod web_app;

use crate::measure::Measure;
use crate::rig::Rig;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Row {
    /// A hello handler, from a warm pool and from a fresh instance for each request
    Http,
    /// The warm pool behind a listener with many routes
    Routes,
    /// The smallest calls between components
    Calls,
    /// Large messages between components
    Messages,
    /// Killing a guest that spins
    Kill,
    /// Process start to ready
    Start,
    /// SIGTERM to exit
    Stop,
    /// Thousands of components
    Scale,
    /// CPU time with nothing to do
    Idle,
    /// Rate and latency beside components that spin
    Neighbours,
    /// How closely `limits.cpu` holds
    Share,
    /// Calls to the members of a plugin set, beside linked ones and Extism's
    Dispatch,
    /// Idle members: thousands of them, and the first call to one
    Members,
    /// Calls to one member while another is compiled
    Upload,
    /// examples/web-app on PostgreSQL and Redis
    WebApp,
}

impl Row {
    pub fn run(self, rig: &Rig) -> Vec<Measure> {
        match self {
            Self::Http => http::hello(rig),
            Self::Routes => http::routes(rig),
            Self::Calls => calls::smallest(rig),
            Self::Messages => calls::messages(rig),
            Self::Kill => kill::spinner(rig),
            Self::Start => process::start(rig),
            Self::Stop => process::stop(rig),
            Self::Scale => process::scale(rig),
            Self::Idle => process::idle(rig),
            Self::Neighbours => cores::neighbours(rig),
            Self::Share => cores::share(rig),
            Self::Dispatch => plugins::dispatch(rig),
            Self::Members => plugins::idle(rig),
            Self::Upload => plugins::upload(rig),
            Self::WebApp => web_app::routes(rig),
        }
    }
}
