//! The compile cache.

use std::fs::{self, File, FileTimes, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use cotillion_test_support::{Project, assert_contains, project};

use crate::loading::{assert_ran, command_on};

const MANIFEST: &str = "components.plugin.wasm = 'guest.wat'";

fn run(project: &Project) {
    assert_ran(project.output(&["run", "--once", "--cache-dir", "cache"]));
}

fn entries(project: &Project) -> Vec<PathBuf> {
    let folder = fs::read_dir(project.path("cache/compiled")).into_iter().flatten();
    folder.map(|entry| entry.unwrap().path()).collect()
}

/// Runs the project, and gives the one entry that this adds.
fn fill(project: &Project) -> PathBuf {
    let before = entries(project);
    run(project);
    let added: Vec<_> = entries(project).into_iter().filter(|entry| !before.contains(entry)).collect();
    let [entry] = added.try_into().unwrap();
    entry
}

fn plugin() -> Project {
    let project = project!("{MANIFEST}");
    project.write("guest.wat", command_on("0.2.0"));
    project
}

#[test]
fn a_damaged_entry_is_compiled_afresh() {
    let project = plugin();
    let entry = fill(&project);
    let sound = fs::read(&entry).unwrap();

    // Without a checksum, a good share of these would still load, and some of those crash the host.
    let flips = (1..=20).map(|nth| {
        let mut flipped = sound.clone();
        flipped[sound.len() * nth / 21] ^= 1;
        flipped
    });
    let ruins = [Vec::new(), b"not compiled code".to_vec(), sound[..sound.len() / 2].to_vec()];
    for (nth, damaged) in flips.chain(ruins).enumerate() {
        fs::write(&entry, damaged).unwrap();
        run(&project);
        assert!(fs::read(&entry).unwrap() == sound, "damage {nth} was kept");
    }
}

#[test]
fn the_code_of_another_component_or_another_engine_is_never_run() {
    let project = plugin();
    let foreign = fs::read(fill(&project)).unwrap();
    let is_replaced = |entry: PathBuf| {
        let expected = fs::read(&entry).unwrap();
        fs::write(&entry, &foreign).unwrap();
        run(&project);
        fs::read(&entry).unwrap() == expected
    };
    project.manifest(&format!("engine.reservation = '1MiB'\n{MANIFEST}"));
    assert!(is_replaced(fill(&project)));
    project.manifest(MANIFEST);
    project.write("guest.wat", command_on("0.2.1"));
    assert!(is_replaced(fill(&project)));
}

#[test]
fn nothing_is_run_that_another_user_could_have_written() {
    let project = plugin();
    let (entry, folder) = (fill(&project), project.path("cache/compiled"));
    let log = || project.output(&["run", "--once", "--cache-dir", "cache"]).stderr;
    let set_mode = |path, mode| fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    for mode in [0o775, 0o757, 0o1777] {
        set_mode(&folder, mode);
        assert_contains(log(), &["compiled in", "other users may write to it"]);
    }
    set_mode(&folder, 0o755);
    set_mode(&entry, 0o666);
    assert_contains(log(), &["compiled in"]);
    assert_contains(log(), &["loaded from the cache"]);
}

#[test]
fn a_full_cache_loses_the_entries_that_have_gone_unused_for_longest() {
    let project = plugin();
    let days_ago = |days| SystemTime::now() - Duration::from_hours(24) * days;
    for (name, written, read) in [("a", 9, 1), ("b", 8, 8), ("c", 7, 7), ("d", 2, 2), ("e", 6, 3)] {
        let name = format!("cache/compiled/{name}");
        let file = File::options().write(true).open(project.write(&name, "").path(&name)).unwrap();
        // It is sparse, and takes no room.
        file.set_len(500 << 20).unwrap();
        file.set_times(FileTimes::new().set_modified(days_ago(written)).set_accessed(days_ago(read))).unwrap();
    }
    fs::set_permissions(project.path("cache/compiled"), Permissions::from_mode(0o755)).unwrap();
    fill(&project);
    let kept = ["a", "b", "c", "d", "e"].into_iter().filter(|name| project.path("cache/compiled").join(name).exists());
    assert_eq!(kept.collect::<Vec<_>>(), ["a", "d", "e"]);
}
