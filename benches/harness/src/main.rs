//! Measures the binary beside its peers. docs/benchmarks.md has the method and the results.

mod chart;
mod measure;
mod peers;
mod rig;
mod rows;
mod table;
mod wrk;

use std::io;
use std::path::PathBuf;

use clap::{Parser, ValueEnum};

use crate::rig::Rig;
use crate::rows::Row;

/// The host's allocator, so that the peers in this program have it too.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measures cotillion-host beside its peers, and prints a Markdown table.
#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
struct Options {
    /// What to measure [default: everything]
    rows: Vec<Row>,
    /// Run one short round on the dev build, without `wasmtime serve`, workerd and scripts, to see that all of it works
    #[arg(long)]
    quick: bool,
    /// How often each contender is measured
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..), conflicts_with = "quick")]
    rounds: u32,
    /// Also draw the comparisons, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Be the plain hyper peer
    #[arg(long, hide = true)]
    serve_hyper: bool,
    /// Be the peer on hyper and wasmtime alone
    #[arg(long, hide = true)]
    serve_unguarded: Option<peers::unguarded::Each>,
}

fn main() -> io::Result<()> {
    let options = Options::parse();
    if options.serve_hyper {
        return peers::hyper::serve();
    } else if let Some(each) = options.serve_unguarded {
        return peers::unguarded::serve(each).map_err(|error| io::Error::other(format!("{error:#}")));
    }

    let rig = Rig::new(options.quick, options.rounds);
    let rows = if options.rows.is_empty() { Row::value_variants() } else { &options.rows };
    let mut measures = Vec::new();
    println!("{}", table::HEAD);
    for row in rows {
        for measure in row.run(&rig) {
            print!("{}", table::lines(&measure, !options.quick));
            measures.push(measure);
        }
    }
    options.chart.map_or(Ok(()), |file| svg::save(file, &chart::draw(&measures)))
}
