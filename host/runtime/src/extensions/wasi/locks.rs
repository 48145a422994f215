//! Lock folders that end with their holder.
//!
//! WASI has no file locks, so SQLite locks `FILE` by making the folder `FILE.lock`. An instance that is killed cannot
//! remove it. So the host holds a real lock on such a folder for its maker, and gives one that nobody holds to the next
//! instance that tries to make it.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use wasmtime::component::{Linker, Resource};
use wasmtime_wasi::filesystem::{Descriptor, WasiFilesystemView};
use wasmtime_wasi::p2::FsResult;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    DescriptorFlags, DescriptorType, ErrorCode, HostDescriptor, OpenFlags, PathFlags,
};

use super::P2;
use super::folders::for_guest;
use super::sandbox::Sandbox;
use crate::instance::StoreData;

/// Each takes one of the host's descriptors.
const MOST_HELD: usize = 64;

/// The lock folders that an instance holds, each open.
#[derive(Default)]
pub(super) struct Locks(Vec<Arc<File>>);

pub(super) fn shadow_p2(linker: &mut Linker<StoreData>) -> wasmtime::Result<()> {
    let mut types = linker.instance(&format!("wasi:filesystem/types@{P2}"))?;
    types.func_wrap_async(
        "[method]descriptor.create-directory-at",
        |mut store, (at, path): (Resource<Descriptor>, _)| {
            Box::new(async move { for_guest(create(store.data_mut(), at.rep(), path).await) })
        },
    )?;
    types.func_wrap_async("[method]descriptor.remove-directory-at", |mut store, (at, path)| {
        Box::new(async move {
            let removed = store.data_mut().filesystem().remove_directory_at(at, path).await;
            store.data_mut().state::<Sandbox>().locks.0.retain(|folder| exists(folder));
            for_guest(removed)
        })
    })
}

async fn create(data: &mut StoreData, at: u32, path: String) -> FsResult<()> {
    let at = || Resource::new_borrow(at);
    let file = match path.strip_suffix(".lock") {
        Some(file) => data.filesystem().stat_at(at(), PathFlags::SYMLINK_FOLLOW, file.to_owned()).await.ok(),
        None => None,
    };
    let is_lock = file.is_some_and(|it| it.type_ == DescriptorType::RegularFile);
    if is_lock && data.state::<Sandbox>().locks.0.len() == MOST_HELD {
        return Err(ErrorCode::NoLock.into());
    }
    match data.filesystem().create_directory_at(at(), path.clone()).await {
        made if !is_lock => return made,
        Err(error) if error.downcast_ref() != Some(&ErrorCode::Exist) => return Err(error),
        _ => {}
    }
    // Whoever gets the real lock has the folder, whichever of them made it.
    let mut files = data.filesystem();
    let opened = files.open_at(at(), PathFlags::empty(), path, OpenFlags::DIRECTORY, DescriptorFlags::READ).await;
    match data.table.delete(opened.map_err(|_| ErrorCode::Exist)?)? {
        Descriptor::Dir(folder) if folder.dir.try_lock().is_ok() && exists(&folder.dir) => {
            data.state::<Sandbox>().locks.0.push(folder.dir);
            Ok(())
        }
        _ => Err(ErrorCode::Exist.into()),
    }
}

fn exists(folder: &File) -> bool {
    folder.metadata().is_ok_and(|it| it.nlink() > 0)
}
