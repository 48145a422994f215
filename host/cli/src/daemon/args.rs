//! The options of `run`.

use std::net::SocketAddr;
use std::path::PathBuf;

use cotillion_runtime::manifest::{Diagnostic, Manifest};

use crate::load::{self, SystemArgs};
use crate::output::log;

#[derive(clap::Args)]
pub struct Args {
    /// Stop as soon as the system has started
    #[arg(long)]
    pub once: bool,
    /// Reload when the manifest, or a file that it names, changes
    #[arg(long, conflicts_with = "once")]
    pub watch: bool,
    /// Start what this command uses, run it once, and stop
    #[arg(long, value_name = "NAME", conflicts_with_all = ["once", "watch", "listen"])]
    pub job: Option<String>,
    /// Run no command at the times of its schedule
    #[arg(long)]
    pub no_schedules: bool,
    /// Append each event to this file as a line of JSON; `-` is stdout
    #[arg(long, value_name = "PATH")]
    pub events: Option<PathBuf>,
    /// At the exit, draw the start and the shutdown in this SVG file
    #[arg(long, value_name = "PATH")]
    pub timeline: Option<PathBuf>,
    /// Where a lone component serves HTTP [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    pub log: log::Options,
    #[command(flatten)]
    pub system: SystemArgs,
    #[arg(skip)]
    pub is_dev: bool,
}

impl Args {
    pub fn for_dev(self) -> Self {
        Self { is_dev: true, watch: true, ..self }
    }

    pub fn manifest(&self) -> Result<Manifest, Diagnostic> {
        let mut manifest = load::manifest(&self.system.file, &self.system.variables.reader()?)?;
        manifest.is_trial = self.is_dev;
        if self.job.is_some() {
            // The system itself may be running beside it, and no load balancer waits for it.
            (manifest.admin, manifest.shutdown.flip_window) = Default::default();
        }
        match self.listen {
            Some(address) if manifest.lone => manifest.components[0].settings.listen = Some(address),
            Some(_) => {
                let error = Diagnostic::new("--listen is for a lone component");
                return Err(error.help("in a manifest, set the component's `listen` key"));
            }
            None => {}
        }
        Ok(manifest)
    }
}
