//! `inspect`: shows a component's exports, imports and digest.

use std::path::PathBuf;

use bytesize::ByteSize;
use cotillion_runtime::{Inspection, Interface};
use serde_json::json;

use super::check;
use crate::load::{self, CacheArgs};
use crate::output::log::Log;
use crate::output::{self, text};

#[derive(clap::Args)]
pub struct Args {
    /// A .wasm or .wat component, or oci://registry/name:tag
    wasm: PathBuf,
    /// Print JSON, with every function
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    cache: CacheArgs,
}

pub async fn run(args: Args, log: &Log) -> anyhow::Result<()> {
    let inspection = load::loader(&args.cache, log).inspect(&args.wasm).await?;
    if args.json { output::print_json(&json!(inspection)) } else { output::print(describe(&inspection)) }
}

fn describe(it: &Inspection) -> String {
    let kind = it.kind.map_or("nothing that the host can start or call", check::kind_name);
    let with_functions = |interface: &Interface| match text::short_list(&interface.functions) {
        functions if functions.is_empty() => interface.name.clone(),
        functions => format!("{}: {functions}", interface.name),
    };
    let sections = [
        ("runs as", vec![format!("{kind}{}", if it.is_async { ", async" } else { "" })]),
        ("size", vec![ByteSize(it.size).to_string()]),
        ("sha256", vec![it.sha256.clone()]),
        ("exports", it.exports.iter().map(with_functions).collect()),
        ("links to", it.linked_imports.iter().map(with_functions).collect()),
        ("imports", it.host_imports.iter().map(|interface| interface.name.clone()).collect()),
        ("may need", it.grants.iter().map(|key| (*key).to_owned()).collect()),
    ];
    let rows = sections.into_iter().flat_map(|(title, lines)| {
        let titles = std::iter::once(title).chain(std::iter::repeat(""));
        titles.zip(lines).map(|(title, line)| [title.to_owned(), line])
    });
    text::table(&rows.collect::<Vec<_>>())
}
