//! `limits.memory`, over all of an instance's memories and tables, and what its core instances take.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytesize::ByteSize;
use wasmtime::ResourceLimiter;

use super::explain::shortage;
use crate::program::MAX_CORE_INSTANCES;
use crate::telemetry::Log;

/// Even an empty memory reserves gigabytes of address space. A composed component has one for each of its parts.
const MAX_MEMORIES: usize = 64;
/// A Python component has a few dozen.
const MAX_TABLES: usize = 1_000;
/// So much of a program's footprint is not counted, which is all of an ordinary one's.
const FREE_FOOTPRINT: u64 = 1 << 20;

pub(super) struct Memory {
    log: Arc<Log>,
    limit: u64,
    used: u64,
    refused: bool,
    is_host_short: bool,
}

impl Memory {
    pub fn new(log: &Arc<Log>, limit: u64, footprint: u64) -> wasmtime::Result<Self> {
        let used = footprint.saturating_sub(FREE_FOOTPRINT);
        let (need, most) = (ByteSize(footprint), ByteSize(limit));
        wasmtime::ensure!(
            used <= limit,
            "its globals, segments and functions take {need}, which is over limits.memory ({most})"
        );
        log.counters.memory.fetch_add(used, Relaxed);
        Ok(Self { log: log.clone(), limit, used, refused: false, is_host_short: false })
    }

    /// Whether the last attempt to grow was within the limit, but the kernel refused it.
    pub fn is_host_short(&self) -> bool {
        self.is_host_short
    }

    pub fn used(&self) -> u64 {
        self.used
    }

    /// Whether the last attempt to grow was over the limit.
    pub fn was_refused(&self) -> bool {
        self.refused
    }

    /// Nothing is given back if the growth then fails. Wasmtime also reports failures that it never asked about,
    /// and a guest could use those to be repaid for memory that it has.
    fn grow(&mut self, current: usize, desired: usize, maximum: Option<usize>, unit: usize) -> bool {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return false;
        }
        let more = (desired.saturating_sub(current) as u64).saturating_mul(unit as u64);
        let (total, limit) = (self.used.saturating_add(more), self.limit);
        if total > limit {
            if !self.refused {
                let (total, limit) = (ByteSize(total), ByteSize(limit));
                self.log.warn(&format!("was refused memory: {total} in all is over limits.memory ({limit})"));
            }
            self.refused = true;
            return false;
        }
        (self.refused, self.is_host_short) = (false, false);
        self.used = total;
        self.log.counters.memory.fetch_add(more, Relaxed);
        true
    }
}

impl ResourceLimiter for Memory {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        Ok(self.grow(current, desired, maximum, 1))
    }

    fn memory_grow_failed(&mut self, error: wasmtime::Error) -> wasmtime::Result<()> {
        if let Some(shortage) = shortage(&error) {
            self.is_host_short = true;
            self.log.warn(&format!("was refused memory: {shortage}"));
        }
        Ok(())
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        Ok(self.grow(current, desired, maximum, size_of::<usize>()))
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }

    fn tables(&self) -> usize {
        MAX_TABLES
    }

    fn instances(&self) -> usize {
        MAX_CORE_INSTANCES
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.log.counters.memory.fetch_sub(self.used, Relaxed);
    }
}
