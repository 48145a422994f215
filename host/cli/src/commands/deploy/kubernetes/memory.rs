//! The pod's memory.

use cotillion_runtime::manifest::{Manifest, Recycle, Settings, Wasm};
use cotillion_runtime::{Kind, Loader, MOST_AT_ONCE};

/// The host itself needs this much, for compiled code, connections and queues.
const HOST_MIB: u64 = 256;

pub struct Memory {
    /// With the instances that it always has, and with all that it may have, each at `limits.memory`.
    pub request_mib: u64,
    pub limit_mib: u64,
    /// Why the second is more.
    pub notes: Vec<String>,
}

pub async fn of(manifest: &Manifest, loader: &Loader) -> Memory {
    let mut memory = Memory { request_mib: HOST_MIB, limit_mib: HOST_MIB, notes: Vec::new() };
    for (name, component) in &manifest.components {
        let settings = &component.settings;
        let usual = settings.instances.unwrap_or(1);
        let (most, reason) = match may_be_per_request(settings, loader).await {
            true => (MOST_AT_ONCE, "if it gets one for each request; `instances` makes that fewer"),
            false if let Some(set) = settings.set() => {
                (usual.saturating_mul(set.limits.active.min(set.limits.members)), "as `limits.active` allows")
            }
            false if settings.recycle != Recycle::default() => (2 * usual, "as each overlaps its successor"),
            false => (usual, ""),
        };
        let mib = |instances: u32| settings.limits.memory.saturating_mul(instances.into()).div_ceil(1 << 20);
        (memory.request_mib, memory.limit_mib) = (memory.request_mib + mib(usual), memory.limit_mib + mib(most));
        memory
            .notes
            .extend((most > usual).then(|| format!("The memory limit counts {most} instances of {name:?}, {reason}.")));
    }
    memory
}

/// Only its exports can say that it is not, and nothing is pulled to find those.
async fn may_be_per_request(settings: &Settings, loader: &Loader) -> bool {
    match &settings.wasm {
        _ if settings.listen.is_none() || settings.instances.is_some() => false,
        Wasm::File(path) => loader.inspect(path).await.map_or(true, |it| it.kind == Some(Kind::Handler)),
        _ => true,
    }
}
