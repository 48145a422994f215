//! `limits.memory`, over all of an instance's memories and tables.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytesize::ByteSize;
use wasmtime::ResourceLimiter;

use crate::telemetry::Log;

/// Even an empty memory reserves gigabytes of address space. A composed component has one for each of its parts.
const MAX_MEMORIES: usize = 64;
/// For core instances, and again for tables. A Python component has a few dozen.
const MAX_PARTS: usize = 1_000;

pub(super) struct Memory {
    log: Arc<Log>,
    limit: u64,
    used: u64,
    refused: bool,
}

impl Memory {
    pub fn new(log: &Arc<Log>, limit: u64) -> Self {
        Self { log: log.clone(), limit, used: 0, refused: false }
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
        self.refused = false;
        self.used = total;
        self.log.counters.memory.fetch_add(more, Relaxed);
        true
    }
}

impl ResourceLimiter for Memory {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        Ok(self.grow(current, desired, maximum, 1))
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        Ok(self.grow(current, desired, maximum, size_of::<usize>()))
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }

    fn tables(&self) -> usize {
        MAX_PARTS
    }

    fn instances(&self) -> usize {
        MAX_PARTS
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.log.counters.memory.fetch_sub(self.used, Relaxed);
    }
}
