//! `compile`, `inspect`, `schema` and `completions`.

use std::process::Command;

use cotillion_test_support::{Value, assert_contains, guest, project};
use sha2::{Digest, Sha256};

#[test]
fn compile_fills_the_cache_with_no_secret_or_folder_at_hand() {
    let project = project!(
        r#"
        engine.cpu = "baseline"
        [components.a]
        wasm = "plain.wasm"
        config.value = "${{SECRET}}"
        allow.read."/data" = "data"
        "#
    );
    let compiled = project.output(&["compile", "--cache-dir", "cache"]);
    assert_eq!(compiled.code, 0, "{}", compiled.stderr);
    assert_contains(compiled.stderr, &["a: compiled in "]);

    project.write("data/file", "");
    let run = project.env("SECRET", "x").env("COTILLION_CACHE_DIR", "cache").output(&["run", "--once"]);
    assert_eq!(run.code, 0, "{}", run.stderr);
    assert!(run.stderr.contains("a: loaded from the cache") && !run.stderr.contains("compiled in"), "{}", run.stderr);
}

#[test]
fn a_cache_that_cannot_be_written_fails_compile_but_costs_a_run_one_warning() {
    let project = project!("components.a.wasm = 'plain.wasm'");
    project.write("file", "");
    let compiled = project.output(&["compile", "--cache-dir", "file/cache"]);
    assert_eq!(compiled.code, 2);
    assert_contains(compiled.stderr, &["cannot write to the compile cache in file/cache"]);

    let run = project.output(&["run", "--once", "--cache-dir", "file/cache"]);
    assert_eq!((run.code, run.stderr.matches("cannot write to the compile cache").count()), (0, 1), "{}", run.stderr);
}

#[test]
fn inspect_shows_exports_imports_grants_and_the_digest() {
    let (project, file) = (project!(), guest("linked"));
    let digest = format!("{:x}", Sha256::digest(std::fs::read(&file).unwrap()));
    let text = project.output(&["inspect", file.to_str().unwrap()]).stdout;
    assert_contains(
        text,
        &["service", &digest, "cotillion:lifecycle/lifecycle@0.1.0: ", "links to", "wasi:io/poll@", "allow.connect"],
    );

    let json: Value =
        serde_json::from_str(&project.output(&["inspect", "--json", file.to_str().unwrap()]).stdout).unwrap();
    assert_eq!(json["sha256"], digest);
    assert_contains(json["linkedImports"][0]["name"].as_str().unwrap(), &["things"]);

    let plain = project.output(&["inspect", guest("plain").to_str().unwrap()]).stdout;
    assert!(!plain.contains("allow.connect") && !plain.contains("links to"), "{plain}");
    assert_eq!(project.output(&["inspect", "absent.wasm"]).code, 2);
}

#[test]
fn the_schema_has_every_key_of_the_manual() {
    let schema: Value = serde_json::from_str(&project!().output(&["schema"]).stdout).unwrap();
    let component = &schema["properties"]["components"]["additionalProperties"];
    assert_eq!(component["required"][0], "wasm");
    assert_eq!(component["additionalProperties"], false);

    let mut table = &Value::Null;
    let mut keys = 0;
    for line in include_str!("../../docs/manifest.md").lines() {
        match line.strip_prefix("## ") {
            Some("`[components.NAME]`") => table = component,
            Some(heading) => table = &schema["properties"][heading.trim_matches(['`', '[', ']'])],
            None if line.starts_with("| `") && !table.is_null() => {
                for key in line.split('|').nth(1).unwrap().split(',').map(|key| key.trim_matches([' ', '`'])) {
                    assert!(
                        key.split('.').fold(table, |it, part| &it["properties"][part])["description"].is_string(),
                        "{key}"
                    );
                    keys += 1;
                }
            }
            None => {}
        }
    }
    assert!(keys > 40, "{keys}");
}

#[test]
fn bash_takes_the_completions_and_offers_the_flags() {
    let project = project!();
    project.write("completions", project.output(&["completions", "bash"]).stdout);
    let ask = r#"source completions; COMP_WORDS=(cotillion-host run --ti); COMP_CWORD=2
        read -r _ _ function _ < <(complete -p cotillion-host | sed 's/-o [a-z]* //g')
        $function cotillion-host --ti run; echo "${COMPREPLY[@]}""#;
    let offered = Command::new("bash").args(["-c", ask]).current_dir(project.path(".")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&offered.stdout), "--timeline\n", "{offered:?}");
    assert_eq!(project.output(&["completions", "cmd"]).code, 2);
}
