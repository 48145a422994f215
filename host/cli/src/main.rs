//! The `cotillion-host` command.

fn main() {}
