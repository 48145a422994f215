//! `call`: starts a lone component, calls one export, and stops it.

use std::path::PathBuf;

use cotillion_runtime::{Host, Manifest};

use crate::load::{self, CacheArgs};
use crate::output;
use crate::output::log::Log;
use crate::protocol::Invocation;

#[derive(clap::Args)]
pub struct Args {
    /// A .wasm or .wat component, or oci://registry/name:tag
    wasm: PathBuf,
    #[command(flatten)]
    invocation: Invocation,
    #[command(flatten)]
    cache: CacheArgs,
}

pub async fn run(Args { wasm, invocation, cache }: Args, log: &Log) -> anyhow::Result<()> {
    let mut manifest = Manifest::for_wasm(wasm)?;
    (manifest.is_trial, manifest.components[0].settings.listen) = (true, None);
    let name = manifest.name.clone();
    let host = Host::new(load::loader(&cache, log).load(manifest).await?);
    let failed = |error: cotillion_lifecycle::Error| anyhow::anyhow!(error.details());
    host.system().start().await.map_err(failed)?;
    let result = host.call(&name, &invocation.function, &invocation.arguments).await;
    let stopped = host.system().stop().await;
    // The caller is not told why an instance died, but whoever is trying a component wants to know.
    let death = host.system().status().components.into_iter().find_map(|it| it.last_error);
    let result = result.map_err(|error| failed(death.unwrap_or(error)))?;
    // On a terminal, the result goes below the log.
    log.close();
    output::print(result.map(|value| value + "\n").unwrap_or_default())?;
    stopped.map(drop).map_err(failed)
}
