//! The benchmarks. Each checks its contenders' answers, and panics on a wrong one.

mod calls;
mod cores;
mod http;
mod kill;
mod plugins;
mod process;
mod scripts;
mod web_app;
mod workers;

use crate::measure::Measure;
use crate::rig::Rig;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Row {
    /// A hello handler, from a warm pool and from a fresh instance for each request
    Http,
    /// The same on WASI 0.3
    HttpAsync,
    /// An HTTP plugin among a thousand, and a JavaScript handler, beside workerd
    Workers,
    /// The warm pool behind a listener with many routes
    Routes,
    /// The smallest calls between components
    Calls,
    /// Large messages between components
    Messages,
    /// Records with strings, beside wasmtime's own call within one store
    Records,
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
    /// From the upload of a JavaScript or Python plugin to its first answer
    Scripts,
    /// From a build's end in `dev` to the first answer
    Edits,
    /// Memory over many outgoing requests from Python and JavaScript
    Leaks,
    /// examples/web-app on PostgreSQL and Redis
    WebApp,
}

impl Row {
    pub fn run(self, rig: &Rig) -> Vec<Measure> {
        match self {
            Self::Http => http::hello(rig),
            Self::HttpAsync => http::hello_async(rig),
            Self::Workers => workers::beside_workerd(rig),
            Self::Records => calls::records(rig),
            Self::Scripts | Self::Edits | Self::Leaks if rig.size(false, true) => Vec::new(),
            Self::Scripts => scripts::uploads(rig),
            Self::Edits => scripts::edits(rig),
            Self::Leaks => scripts::leaks(rig),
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
