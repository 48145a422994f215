use std::fs;
use std::io::Write;

use anyhow::{Context, Result};
use wasip2::filesystem::preopens::get_directories;
use wasip2::filesystem::types::{Descriptor, DescriptorFlags, OpenFlags, PathFlags};

use crate::{Command, network};

pub fn run(command: &mut Command) -> Result<String> {
    match command.name {
        "read" => return Ok(fs::read_to_string(command.word()?)?),
        "write" => fs::write(command.word()?, command.text()?)?,
        "append" => {
            let mut file = fs::File::options().create(true).append(true).open(command.word()?)?;
            file.write_all(format!("{}\n", command.text()?).as_bytes())?;
        }
        "exists" => return Ok(fs::exists(command.word()?).unwrap_or(false).to_string()),
        "remove" => fs::remove_file(command.word()?)?,
        "rename" => fs::rename(command.word()?, command.word()?)?,
        "hard-link" => fs::hard_link(command.word()?, command.word()?)?,
        "make-folder" => fs::create_dir(command.word()?)?,
        // These two hand their path to the host as it is, where libc would first resolve it.
        "symlink" => {
            let (folder, name) = (granted(&command.word()?)?, command.word()?);
            folder.symlink_at(&command.word()?, &name)?;
        }
        "keep-open" => {
            let (folder, path) = (granted(&command.word()?)?, command.word()?);
            let file = folder.open_at(PathFlags::SYMLINK_FOLLOW, &path, OpenFlags::empty(), DescriptorFlags::READ)?;
            std::mem::forget(file);
        }
        _ => return network::run(command),
    }
    Ok(String::new())
}

fn granted(path: &str) -> Result<Descriptor> {
    let found = get_directories().into_iter().find(|(_, name)| name == path);
    Ok(found.with_context(|| format!("{path} is not granted"))?.0)
}
