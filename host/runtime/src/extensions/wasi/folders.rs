//! `allow.read` and `allow.write`.

use std::path::{Component, Path};

use wasmtime::component::{Linker, Resource};
use wasmtime::error::Context;
use wasmtime_wasi::filesystem::{Descriptor, WasiFilesystem, WasiFilesystemView};
use wasmtime_wasi::p2::bindings::filesystem::types as p2;
use wasmtime_wasi::p3::bindings::filesystem::types as p3;
use wasmtime_wasi::{FsPerms, TrappableError, WasiCtxBuilder};

use super::sandbox::policy;
use super::{P2, P3, Policy};
use crate::error::LoadError;
use crate::instance::StoreData;
use crate::manifest::Allow;

type Symlink = (Resource<Descriptor>, String, String);

pub(super) fn check(allow: &Allow) -> Result<(), LoadError> {
    for (key, folders) in [("allow.read", &allow.read), ("allow.write", &allow.write)] {
        for path in folders.iter().map(|folder| &folder.host) {
            let refuse = |error| LoadError::new(format!("cannot open the folder {}: {error}", path.display())).key(key);
            path.read_dir().map_err(refuse)?;
        }
    }
    Ok(())
}

pub(super) fn preopen(wasi: &mut WasiCtxBuilder, allow: &Allow) -> wasmtime::Result<()> {
    for (folders, permissions) in [(&allow.read, FsPerms::ReadOnly), (&allow.write, FsPerms::ReadWrite)] {
        for folder in folders {
            wasi.preopened_dir(&folder.host, &folder.guest, permissions)
                .with_context(|| format!("cannot open the folder {}", folder.host.display()))?;
        }
    }
    Ok(())
}

/// WASI never follows a link out of a folder, but lets a guest make one. The host and other programs do follow
/// them: a link in place of a folder that is granted too would open the whole disk to the next instance.
fn may_link_to(policy: &Policy, target: &str) -> bool {
    let downward = Path::new(target).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
    if !downward {
        policy.log.warn("was denied a symbolic link whose target is absolute or has `..` in it");
    }
    downward
}

/// Separates an error for the guest from a trap.
pub(super) fn for_guest<E>(result: Result<(), TrappableError<E>>) -> wasmtime::Result<(Result<(), E>,)>
where
    E: std::error::Error + Send + Sync + 'static,
{
    match result {
        Ok(()) => Ok((Ok(()),)),
        Err(error) => Ok((Err(error.downcast()?),)),
    }
}

pub(super) fn shadow_p2(linker: &mut Linker<StoreData>) -> wasmtime::Result<()> {
    let mut types = linker.instance(&format!("wasi:filesystem/types@{P2}"))?;
    types.func_wrap_async("[method]descriptor.symlink-at", |mut store, (folder, target, name): Symlink| {
        Box::new(async move {
            if !may_link_to(policy(store.data_mut()), &target) {
                return Ok((Err(p2::ErrorCode::NotPermitted),));
            }
            for_guest(p2::HostDescriptor::symlink_at(&mut store.data_mut().filesystem(), folder, target, name).await)
        })
    })
}

pub(super) fn shadow_p3(linker: &mut Linker<StoreData>) -> wasmtime::Result<()> {
    let mut types = linker.instance(&format!("wasi:filesystem/types@{P3}"))?;
    types.func_wrap_concurrent("[method]descriptor.symlink-at", |accessor, (folder, target, name): Symlink| {
        Box::pin(async move {
            if !accessor.with(|mut store| may_link_to(policy(store.data_mut()), &target)) {
                return Ok((Err(p3::ErrorCode::NotPermitted),));
            }
            let accessor = accessor.with_getter::<WasiFilesystem>(StoreData::filesystem);
            for_guest(p3::HostDescriptorWithStore::symlink_at(&accessor, folder, target, name).await)
        })
    })
}
