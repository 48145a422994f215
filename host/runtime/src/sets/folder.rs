//! A set's folder, which several hosts may share and anybody may write to. Every function here blocks.
//!
//! Beside `NAME.wasm` and `NAME.toml`, a member that has started has a folder `.history-v1/NAME`:
//!
//! | Entry | Holds |
//! |---|---|
//! | `lock` | Nothing. Whoever reads or writes the rest locks it |
//! | `N-SHA256/` | A version that has started, as `wasm` and `toml`. The highest `N` is the last good one |
//! | `next-N-SHA256/` | The same while it is being published, with the `new.wasm` and `new.toml` that are yet to be moved out |
//! | `removed-G` | The file of a member that is being removed |
//! | `generation` | How many members of this name have been removed |
//! | `scratch/` | What is half written or half deleted |
//!
//! Two files cannot change at once, so each change takes effect when `NAME.wasm` is renamed. Whoever next takes the
//! lock finishes a change that had got so far, and discards one that had not.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::manifest::{MAX_MEMBER_SETTINGS, Member};
use crate::program::{Source, read_file};

const HISTORY: &str = ".history-v1";

pub(super) struct Folder(pub PathBuf);

/// Differs whenever either of a member's files does. For each: its inode, its size and the time of its last change.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Stamp([Option<(u64, u64, i64)>; 2]);

/// One version of a member.
#[derive(Clone)]
pub(super) struct Files {
    pub source: Arc<Source>,
    pub settings: String,
    pub generation: u64,
}

impl Stamp {
    fn of(file: &Metadata) -> (u64, u64, i64) {
        (file.ino(), file.len(), file.ctime().wrapping_mul(1_000_000_000).wrapping_add(file.ctime_nsec()))
    }

    pub fn has_wasm(self) -> bool {
        self.0[0].is_some()
    }
}

/// Whether two texts of settings differ in no more than their layout and `enabled`.
pub(super) fn are_alike(a: &str, b: &str) -> bool {
    let normal = |text| Member::edit(text, Some(true), &[]).ok();
    a == b || normal(a).is_some_and(|a| Some(a) == normal(b))
}

impl Folder {
    /// The stamp of each name that has a `.wasm` file. Hidden files are left out.
    pub fn scan(&self) -> io::Result<HashMap<String, Stamp>> {
        let mut found = HashMap::<_, Stamp>::new();
        for entry in fs::read_dir(&self.0)? {
            let path = entry?.path();
            let Some((name, extension)) = path.file_name().and_then(|it| it.to_str()?.rsplit_once('.')) else {
                continue;
            };
            if let Some(index) =
                ["wasm", "toml"].iter().position(|it| *it == extension).filter(|_| !name.starts_with('.'))
            {
                found.entry(name.to_owned()).or_default().0[index] = optional(path.metadata())?.as_ref().map(Stamp::of);
            }
        }
        found.retain(|_, stamp| stamp.has_wasm());
        Ok(found)
    }

    pub fn stamp(&self, name: &str) -> Stamp {
        Stamp(["wasm", "toml"].map(|extension| self.file(name, extension).metadata().ok().as_ref().map(Stamp::of)))
    }

    fn file(&self, name: &str, extension: &str) -> PathBuf {
        self.0.join(format!("{name}.{extension}"))
    }

    /// For reading. It writes only to finish an interrupted change, so the folder may be read-only.
    pub fn open<'a>(&'a self, name: &'a str) -> io::Result<Entry<'a>> {
        let mut entry = Entry { folder: self, name, history: self.0.join(HISTORY).join(name), _lock: None };
        if let Ok(lock) = File::options().write(true).open(entry.history.join("lock")) {
            lock.lock()?;
            entry._lock = Some(lock);
            entry.recover()?;
        }
        Ok(entry)
    }

    /// For writing.
    pub fn create<'a>(&'a self, name: &'a str) -> io::Result<Entry<'a>> {
        let history = self.0.join(HISTORY).join(name);
        DirBuilder::new().recursive(true).mode(0o700).create(&history)?;
        File::options().append(true).create(true).open(history.join("lock"))?;
        self.open(name)
    }
}

/// One member's files, locked against other hosts.
pub(super) struct Entry<'a> {
    folder: &'a Folder,
    name: &'a str,
    history: PathBuf,
    _lock: Option<File>,
}

impl Entry<'_> {
    pub fn stamp(&self) -> Stamp {
        self.folder.stamp(self.name)
    }

    /// What is in `NAME.wasm` and `NAME.toml`.
    pub fn read(&self, most_bytes: u64) -> io::Result<Files> {
        self.read_from(&self.folder.file(self.name, "wasm"), self.settings()?, most_bytes)
    }

    pub fn settings(&self) -> io::Result<String> {
        read_settings(&self.folder.file(self.name, "toml"))
    }

    /// The numbers and digests of the versions that have started, newest first.
    pub fn versions(&self) -> io::Result<Vec<(u64, String)>> {
        let version = |name: String| {
            name.split_once('-').and_then(|(number, sha256)| Some((number.parse().ok()?, sha256.to_owned())))
        };
        let mut versions: Vec<_> = self.names()?.into_iter().filter_map(version).collect();
        versions.sort_unstable_by(|a, b| b.cmp(a));
        Ok(versions)
    }

    /// The version so many before the last good one, with its number.
    pub fn kept(&self, back: usize) -> io::Result<Option<(u64, Files)>> {
        let Some((number, sha256)) = self.versions()?.into_iter().nth(back) else { return Ok(None) };
        let folder = self.history.join(format!("{number}-{sha256}"));
        Ok(Some((number, self.read_from(&folder.join("wasm"), read_settings(&folder.join("toml"))?, u64::MAX)?)))
    }

    /// Whether `files` are the last good version. Returns `None` if there is none.
    pub fn is_last_good(&self, files: &Files) -> io::Result<Option<bool>> {
        let Some((number, sha256)) = self.versions()?.into_iter().next() else { return Ok(None) };
        let settings = read_settings(&self.history.join(format!("{number}-{sha256}/toml")))?;
        Ok(Some(sha256 == files.source.sha256 && are_alike(&settings, &files.settings)))
    }

    pub fn generation(&self) -> io::Result<u64> {
        let text = optional(fs::read_to_string(self.history.join("generation")))?;
        text.map_or(Ok(0), |text| text.trim().parse().map_err(io::Error::other))
    }

    /// Makes what somebody else has put in the folder the last good version.
    pub fn record(&self, files: &Files, keep: u32) -> io::Result<()> {
        if self.is_last_good(files)? != Some(true) {
            self.stage(files, self.next_number(files)?, &[])?;
            self.recover()?;
            self.prune(keep)?;
        }
        Ok(())
    }

    /// Puts a version in the folder. Given the `number` of an earlier one, it takes the place of that and all after it.
    pub fn publish(&self, files: &Files, number: Option<u64>, keep: u32) -> io::Result<()> {
        let copies = [("new.wasm", &files.source.bytes[..]), ("new.toml", files.settings.as_bytes())];
        let next = self.stage(files, number.map_or_else(|| self.next_number(files), Ok)?, &copies)?;
        fs::rename(next.join("new.wasm"), self.folder.file(self.name, "wasm"))?;
        self.recover()?;
        self.prune(keep)
    }

    /// Changes `NAME.toml` alone, and makes no new version.
    pub fn write_settings(&self, text: &str) -> io::Result<()> {
        let draft = self.scratch(&[("toml", text.as_bytes())])?.join("toml");
        self.move_settings(&draft)?;
        sync(&self.folder.0)
    }

    pub fn remove(&self) -> io::Result<()> {
        let marker = self.history.join(format!("removed-{}", self.generation()? + 1));
        if optional(fs::rename(self.folder.file(self.name, "wasm"), &marker))?.is_none() {
            File::create(marker)?;
        }
        self.recover()
    }

    /// Deletes the versions that have started.
    pub fn forget(&self) -> io::Result<()> {
        self.versions()?.iter().rev().try_for_each(|version| self.discard_version(version))
    }

    fn read_from(&self, wasm: &Path, settings: String, most_bytes: u64) -> io::Result<Files> {
        let source = Source::new(format!("{}.wasm", self.name), read_file(wasm, most_bytes)?);
        Ok(Files { source: source.into(), settings, generation: self.generation()? })
    }

    fn names(&self) -> io::Result<Vec<String>> {
        let entries = optional(fs::read_dir(&self.history))?.into_iter().flatten();
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
    }

    fn next_number(&self, files: &Files) -> io::Result<u64> {
        let last = self.versions()?.first().map_or(0, |(number, _)| *number);
        Ok(last + u64::from(self.is_last_good(files)? != Some(true)))
    }

    fn stage(&self, files: &Files, number: u64, copies: &[(&str, &[u8])]) -> io::Result<PathBuf> {
        let own = [("wasm", &files.source.bytes[..]), ("toml", files.settings.as_bytes())];
        let next = self.history.join(format!("next-{number}-{}", files.source.sha256));
        fs::rename(self.scratch(&[&own, copies].concat())?, &next)?;
        sync(&self.history)?;
        Ok(next)
    }

    /// A new `scratch` folder, with these files on the disk.
    fn scratch(&self, files: &[(&str, &[u8])]) -> io::Result<PathBuf> {
        let folder = self.history.join("scratch");
        optional(fs::remove_dir_all(&folder))?;
        fs::create_dir(&folder)?;
        for (name, content) in files {
            let mode = if name.ends_with("toml") { 0o600 } else { 0o644 };
            let mut file = File::options().write(true).create_new(true).mode(mode).open(folder.join(name))?;
            file.write_all(content).and_then(|()| file.sync_all())?;
        }
        sync(&folder)?;
        Ok(folder)
    }

    fn recover(&self) -> io::Result<()> {
        for name in self.names()? {
            let path = self.history.join(&name);
            if let Some(generation) = name.strip_prefix("removed-") {
                let draft = self.scratch(&[("generation", generation.as_bytes())])?.join("generation");
                fs::rename(draft, self.history.join("generation"))?;
                self.forget()?;
                optional(fs::remove_file(self.folder.file(self.name, "toml")))?;
                sync(&self.folder.0)?;
                fs::remove_file(path)?;
            } else if let Some(version) = name.strip_prefix("next-") {
                if path.join("new.wasm").try_exists()? {
                    self.discard(&path)?;
                    continue;
                }
                optional(self.move_settings(&path.join("new.toml")))?;
                sync(&self.folder.0)?;
                let number = version.split('-').next().and_then(|number| number.parse().ok()).unwrap_or(u64::MAX);
                self.versions()?.iter().filter(|it| it.0 >= number).try_for_each(|it| self.discard_version(it))?;
                fs::rename(path, self.history.join(version))?;
            } else {
                continue;
            }
            sync(&self.history)?;
        }
        Ok(())
    }

    /// With no settings there is no file.
    fn move_settings(&self, draft: &Path) -> io::Result<()> {
        let file = self.folder.file(self.name, "toml");
        if draft.metadata()?.len() > 0 {
            return fs::rename(draft, file);
        }
        optional(fs::remove_file(file))?;
        fs::remove_file(draft)
    }

    fn prune(&self, keep: u32) -> io::Result<()> {
        self.versions()?.iter().skip(keep as usize + 1).try_for_each(|version| self.discard_version(version))
    }

    fn discard_version(&self, (number, sha256): &(u64, String)) -> io::Result<()> {
        self.discard(&self.history.join(format!("{number}-{sha256}")))
    }

    /// It is renamed first, so that no part of it is ever taken for the whole.
    fn discard(&self, folder: &Path) -> io::Result<()> {
        let scratch = self.history.join("scratch");
        optional(fs::remove_dir_all(&scratch))?;
        fs::rename(folder, &scratch).and_then(|()| fs::remove_dir_all(scratch))
    }
}

/// Empty if there is no such file.
pub(super) fn read_settings(path: &Path) -> io::Result<String> {
    let read = || String::from_utf8(read_file(path, MAX_MEMBER_SETTINGS)?).map_err(io::Error::other);
    let named = |error| io::Error::other(format!("its settings: {error}"));
    Ok(optional(read()).map_err(named)?.unwrap_or_default())
}

fn optional<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    result.map(Some).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) })
}

fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(wasm: &str, settings: &str) -> Files {
        Files { source: Source::new(String::new(), wasm.into()).into(), settings: settings.to_owned(), generation: 0 }
    }

    fn texts(files: Files) -> (String, String) {
        (String::from_utf8(files.source.bytes.clone()).unwrap(), files.settings)
    }

    fn lay_out(files: &[(&str, &str)]) -> (tempfile::TempDir, Folder) {
        let root = tempfile::tempdir().unwrap();
        for (path, content) in files {
            let path = root.path().join(path.replace("H/", ".history-v1/a/"));
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content)).unwrap();
        }
        let folder = Folder(root.path().to_owned());
        (root, folder)
    }

    /// The paths are spelt out, so this is also the test that format 1 opens.
    #[test]
    fn each_state_that_a_crash_can_leave_opens_as_the_old_version_or_the_new() {
        let old = [("H/lock", ""), ("H/1-aa/wasm", "old"), ("H/1-aa/toml", "config.a = 1")];
        let next = [("H/next-2-bb/wasm", "new"), ("H/next-2-bb/toml", "config.a = 2")];
        let (wasm, toml) = (("H/next-2-bb/new.wasm", "new"), ("H/next-2-bb/new.toml", "config.a = 2"));
        for (rest, expected) in [
            (vec![("a.wasm", "old"), ("a.toml", "config.a = 1"), ("H/scratch/wasm", "ne")], 1),
            ([&next[..], &[("a.wasm", "old"), ("a.toml", "config.a = 1"), wasm, toml]].concat(), 1),
            ([&next[..], &[("a.wasm", "new"), ("a.toml", "config.a = 1"), toml]].concat(), 2),
            ([&next[..], &[("a.wasm", "new"), ("a.toml", "config.a = 2")]].concat(), 2),
        ] {
            let (_root, folder) = lay_out(&[&old[..], &rest].concat());
            let entry = folder.open("a").unwrap();
            let version = (["old", "new"][expected - 1].to_owned(), format!("config.a = {expected}"));
            assert_eq!(texts(entry.read(99).unwrap()), version, "{rest:?}");
            assert_eq!(texts(entry.kept(0).unwrap().unwrap().1), version, "{rest:?}");
            assert_eq!(entry.versions().unwrap().len(), expected);
        }
    }

    #[test]
    fn a_removal_that_was_cut_short_is_finished() {
        let (_root, folder) =
            lay_out(&[("a.toml", "secret"), ("H/lock", ""), ("H/1-aa/wasm", ""), ("H/removed-3", "")]);
        let entry = folder.open("a").unwrap();
        assert_eq!((entry.generation().unwrap(), entry.settings().unwrap()), (3, String::new()));
        assert_eq!(entry.versions().unwrap(), []);
    }

    #[test]
    fn history_keeps_so_many_and_a_rollback_walks_back() {
        let (_root, folder) = lay_out(&[]);
        let entry = folder.create("a").unwrap();
        for (wasm, settings) in [("1", ""), ("2", "config.a = 1"), ("3", ""), ("4", ""), ("4", "enabled = false")] {
            entry.publish(&files(wasm, settings), None, 2).unwrap();
        }
        let numbers = || entry.versions().unwrap().into_iter().map(|(number, _)| number).collect::<Vec<_>>();
        assert_eq!(numbers(), [4, 3, 2]);
        for expected in [("3", ""), ("2", "config.a = 1")] {
            let (number, earlier) = entry.kept(1).unwrap().unwrap();
            entry.publish(&earlier, Some(number), 2).unwrap();
            assert_eq!(texts(entry.read(9).unwrap()), (expected.0.to_owned(), expected.1.to_owned()));
        }
        assert_eq!(numbers(), [2]);
    }
}
