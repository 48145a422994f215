//! `compile`: fills the cache, so that a later run compiles nothing.

use std::path::PathBuf;

use cotillion_runtime::manifest::Reader;

use crate::args::{CacheArgs, DEFAULT_FILE};
use crate::failure::Failure;
use crate::load;
use crate::log::Log;

#[derive(clap::Args)]
pub struct Args {
    /// A manifest, its folder, or a lone component
    #[arg(default_value = DEFAULT_FILE)]
    file: PathBuf,
    #[command(flatten)]
    cache: CacheArgs,
}

/// It reads no secret, since an image is built where there are none.
pub async fn run(args: Args, log: &Log) -> Result<(), Failure> {
    let manifest = load::manifest(&args.file, &Reader::new().skip_secrets())?;
    Ok(load::loader(&args.cache, log).compile(&manifest).await?)
}
