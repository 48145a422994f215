//! Ways to go wrong.

use std::hint::black_box;
use std::io::Write;
use std::mem::forget;
use std::time::{Duration, Instant};

use anyhow::Result;
use wasip2::clocks::monotonic_clock;

use crate::{Command, files};

pub fn run(command: &mut Command) -> Result<String> {
    match command.name {
        "spin" => spin(command.amount()?),
        "recurse" => return Ok(recurse(0).to_string()),
        "allocate" => allocate(command.amount()?)?,
        "flood" => {
            let line = [b"flood ".as_slice(), &[b'.'; 993], b"\n"].concat();
            for _ in 0..command.amount()?.div_ceil(line.len() as u64) {
                std::io::stdout().write_all(&line)?;
            }
        }
        "hoard" => (0..command.amount()?).for_each(|_| forget(monotonic_clock::subscribe_duration(0))),
        "random" => return Ok(wasip2::random::random::get_random_bytes(command.parse()?).len().to_string()),
        "trap" => std::arch::wasm32::unreachable(),
        "panic" => panic!("{}", command.text()?),
        "exit" => std::process::exit(command.parse()?),
        _ => return files::run(command),
    }
    Ok(String::new())
}

fn spin(milliseconds: u64) {
    let began = Instant::now();
    // An endless spin makes no host call, so that only an epoch deadline can reach it.
    while milliseconds == u64::MAX || began.elapsed() < Duration::from_millis(milliseconds) {
        for turn in 0..10_000 {
            black_box(turn);
        }
    }
}

#[inline(never)]
fn recurse(depth: u32) -> u32 {
    if black_box(true) { black_box(recurse(depth + 1)) } else { depth }
}

/// Takes and touches memory for good. With no amount, it goes on until the allocator aborts.
fn allocate(bytes: u64) -> Result<()> {
    if bytes == u64::MAX {
        loop {
            forget(black_box(vec![1u8; 1 << 20]));
        }
    }
    let mut block = Vec::new();
    block.try_reserve_exact(bytes.try_into()?)?;
    block.resize(block.capacity(), 1u8);
    forget(black_box(block));
    Ok(())
}
