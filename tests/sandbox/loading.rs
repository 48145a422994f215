//! What is loaded, and what is refused before any start.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use cotillion_test_support::{Outcome, Project, assert_contains, project};

/// A command that calls into one version of WASI, through interfaces that the host replaces in part.
pub fn command_on(version: &str) -> String {
    format!(
        r#"(component
            (import "wasi:random/random@{version}" (instance $random (export "get-random-u64" (func (result u64)))))
            (import "wasi:sockets/ip-name-lookup@{version}" (instance (export "resolve-address-stream" (type (sub resource)))))
            (import "wasi:filesystem/types@{version}" (instance (export "descriptor" (type (sub resource)))))
            (core func $random (canon lower (func $random "get-random-u64")))
            (core module $m
                (import "wasi" "random" (func $random (result i64)))
                (memory 1)
                (func (export "run") (result i32) (i64.eq (call $random) (call $random))))
            (core instance $i (instantiate $m (with "wasi" (instance (export "random" (func $random))))))
            (func $run (result (result)) (canon lift (core func $i "run")))
            (instance $command (export "run" (func $run)))
            (export "wasi:cli/run@{version}" (instance $command)))"#
    )
}

/// A system in which `first` would leave a mark in the log, were anything started.
fn after_first(file: &str, keys: &str) -> Project {
    project!(
        "components.first = {{ wasm = 'command.wasm', args = ['log it began'] }}
        [components.plugin]
        wasm = '{file}'
        {keys}"
    )
}

#[track_caller]
fn assert_refused(project: &Project, words: &[&str]) {
    let outcome = project.output(&["run", "--once", "--events", "-"]);
    assert_eq!((outcome.code, outcome.stdout.as_str()), (2, ""), "{}", outcome.stderr);
    assert!(!outcome.stderr.contains("stdout: it began"));
    assert_contains(outcome.stderr, words);
}

#[track_caller]
fn assert_ran(outcome: Outcome) {
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
}

#[test]
fn guests_on_older_and_newer_wasi_0_2_run() {
    for version in ["0.2.0", "0.2.3", "0.2.12", "0.2.99"] {
        assert_ran(project!().write("guest.wat", command_on(version)).output(&["run", "--once", "guest.wat"]));
    }
}

#[test]
fn a_guest_on_a_wasi_that_the_host_lacks_is_refused_with_the_import() {
    let guest = command_on("0.2.0").replace("random@0.2.0", "random@0.9.0");
    assert_refused(after_first("guest.wat", "").write("guest.wat", guest), &["guest.wat", "wasi:random/random@0.9.0"]);
}

#[test]
fn a_core_module_is_refused_with_what_to_do() {
    let module = wat::parse_str(r#"(module (func (export "_start")))"#).unwrap();
    let words = ["module.wasm", "core WebAssembly module", "wasm32-wasip2"];
    assert_refused(after_first("module.wasm", "").write("module.wasm", module), &words);
}

#[test]
fn what_is_not_a_whole_component_is_refused() {
    let whole = wat::parse_str(command_on("0.2.0")).unwrap();
    let project = after_first("guest.wasm", "");
    assert_refused(&project, &["guest.wasm", "No such file"]);
    for content in [&b""[..], b"<html>Not Found</html>", b"\x7fELF\x02\x01\xff", &whole[..whole.len() / 2]] {
        assert_refused(project.write("guest.wasm", content), &["guest.wasm", "system.toml:3"]);
    }
    File::create(project.path("guest.wasm")).unwrap().set_len(1 << 40).unwrap();
    assert_refused(&project, &["guest.wasm", "larger than 512.0 MiB"]);
}

#[test]
fn sha256_admits_one_content_only() {
    let guest = command_on("0.2.0");
    let scratch = project!();
    let sum = Command::new("sha256sum").arg(scratch.write("guest.wat", &guest).path("guest.wat")).output().unwrap();
    let digest = String::from_utf8(sum.stdout[..64].to_vec()).unwrap();

    let project = after_first("guest.wat", &format!("sha256 = '{digest}'"));
    assert_ran(project.write("guest.wat", &guest).output(&["run", "--once"]));
    assert_refused(project.write("guest.wat", guest + " "), &["guest.wat", "sha256", &digest]);
}

/// The compiled components in a cache, without the bookkeeping beside them.
fn entries(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let found = paths.flat_map(|path| if path.is_dir() { entries(&path) } else { vec![path] });
    found.filter(|path| !path.file_name().unwrap().to_string_lossy().contains('.')).collect()
}

#[test]
fn a_cache_that_is_damaged_or_from_another_engine_is_compiled_afresh() {
    let project = project!("components.plugin.wasm = 'guest.wat'");
    project.write("guest.wat", command_on("0.2.0"));
    let run = || assert_ran(project.output(&["run", "--once", "--cache-dir", "cache"]));
    run();
    let [entry] = <[PathBuf; 1]>::try_from(entries(&project.path("cache"))).unwrap();
    let sound = fs::read(&entry).unwrap();

    // Without a checksum, a good share of these would still decompress, and some of those crash the host.
    let flips = (1..=20).map(|nth| {
        let mut flipped = sound.clone();
        flipped[sound.len() * nth / 21] ^= 1;
        flipped
    });
    let ruins = [Vec::new(), b"not compiled code".to_vec(), sound[..sound.len() / 2].to_vec()];
    for (nth, damaged) in flips.chain(ruins).enumerate() {
        fs::write(&entry, damaged).unwrap();
        run();
        assert!(fs::read(&entry).unwrap() == sound, "damage {nth} was kept");
    }

    // Each version of the engine has a folder of its own.
    let version = entry.parent().unwrap();
    fs::rename(version, version.with_file_name("wasmtime-1.0.0")).unwrap();
    run();
    assert!(fs::read(&entry).unwrap() == sound);

    // Code for other settings of the engine, under this entry's name.
    project.manifest("engine.reservation = '1MiB'\ncomponents.plugin.wasm = 'guest.wat'");
    run();
    let other = entries(version).into_iter().find(|path| *path != entry).unwrap();
    let expected = fs::read(&other).unwrap();
    fs::write(&other, &sound).unwrap();
    run();
    assert!(fs::read(&other).unwrap() == expected);
}

#[test]
fn with_little_address_space_the_error_names_the_setting_that_lets_it_start() {
    let run = |keys: &str| {
        let project = project!("{keys}\ncomponents.plugin = {{ wasm = 'scripted.wasm', instances = 4 }}");
        let mut host = project.spawn(project.command_under(&["prlimit", "--as=3000000000"], &["run", "--once"]));
        (host.wait_exit(), host.log())
    };
    let (code, log) = run("");
    assert_eq!(code, 1, "{log}");
    assert_contains(log, &["plugin", "address space", "engine.reservation"]);
    let (code, log) = run("engine.reservation = '16MiB'");
    assert_eq!(code, 0, "{log}");
}
