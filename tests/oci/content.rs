//! What a reference may name, and that only the named bytes run.

use std::fs;

use cotillion_test_support::{assert_contains, json};

use crate::registry::{Registry, refused, runs};

#[test]
fn a_tag_is_pulled_with_progress_and_its_digest_is_logged() {
    let registry = Registry::open();
    let pushed = registry.push("1.0", "plain");
    let log = runs(&registry.project(":1.0"));
    assert_contains(log, &["app: pulled ", &pushed.manifest]);
}

#[test]
fn a_tag_that_has_moved_gives_the_new_component() {
    let registry = Registry::open();
    let project = registry.project(":latest");
    let reference = format!("oci://{}", registry.reference(":latest"));
    for name in ["plain", "command"] {
        let pushed = registry.push("latest", name);
        assert_contains(project.output(&["inspect", &reference]).stdout, &[&pushed.layer["sha256:".len()..]]);
    }
}

#[test]
fn an_index_gives_its_wasm_entry() {
    let registry = Registry::open();
    let entry = |digest: &str, architecture, os| {
        let size = fs::metadata(registry.file(digest)).unwrap().len();
        let platform = json!({ "architecture": architecture, "os": os });
        let media_type = "application/vnd.oci.image.manifest.v1+json";
        json!({ "mediaType": media_type, "digest": digest, "size": size, "platform": platform })
    };
    let index = |entries: &[_]| json!({ "schemaVersion": 2, "mediaType": "application/vnd.oci.image.index.v1+json", "manifests": entries });
    let image = registry.push_as("image", b"files", "application/vnd.oci.image.layer.v1.tar");
    let module = registry.push_as("module", b"\0asm\x01\0\0\0", "application/wasm");
    let entries = [
        entry(&image.manifest, "amd64", "linux"),
        entry(&module.manifest, "wasm", "wasip1"),
        entry(&registry.push("component", "plain").manifest, "wasm", "wasip2"),
    ];

    registry.push_manifest("all", &index(&entries));
    runs(&registry.project(":all"));
    registry.push_manifest("old", &index(&entries[..2]));
    refused(&registry.project(":old"), &["core WebAssembly module"]);
    registry.push_manifest("native", &index(&entries[..1]));
    refused(&registry.project(":native"), &["no entry for the wasm architecture"]);
}

#[test]
fn an_altered_layer_is_refused_and_not_kept() {
    let registry = Registry::open();
    let pushed = registry.push("1.0", "plain");
    let (project, file) = (registry.project(":1.0"), registry.file(&pushed.layer));
    let right = fs::read(&file).unwrap();

    let mut flipped = right.clone();
    *flipped.last_mut().unwrap() ^= 1;
    // The longer one is still a component: it has one more custom section.
    for altered in [flipped, [&right, b"\0\x02\x01x".as_slice()].concat(), right[..100].to_vec()] {
        fs::write(&file, altered).unwrap();
        refused(&project, &["does not match its digest", &pushed.layer]);
    }
    fs::write(&file, right).unwrap();
    runs(&project);
}

#[test]
fn a_manifest_swapped_behind_its_digest_is_refused() {
    let registry = Registry::open();
    let (pinned, other) = (registry.push("1.0", "plain"), registry.push("2.0", "command"));
    fs::copy(registry.file(&other.manifest), registry.file(&pinned.manifest)).unwrap();
    refused(&registry.project(&format!("@{}", pinned.manifest)), &["does not match its digest", &pinned.manifest]);
}

#[test]
fn a_tag_that_differs_from_the_sha256_key_is_refused() {
    let registry = Registry::open();
    let trusted = registry.push("1.0", "plain").layer.replace("sha256:", "");
    registry.push("1.0", "command");
    let project = registry.project(":1.0");
    registry.select(&project, ":1.0", &format!("sha256 = '{trusted}'"));
    refused(&project, &[&format!("not {trusted}")]);
}

#[test]
fn what_is_absent_or_no_component_is_named() {
    let registry = Registry::open();
    registry.push_as("image", b"files", "application/vnd.oci.image.layer.v1.tar");
    refused(&registry.project(":image"), &["vnd.oci.image.layer.v1.tar", "application/wasm"]);
    refused(&registry.project(":typo"), &["team/app:typo", "does not have it"]);
    refused(&registry.project(":no spaces"), &["oci://registry/name:tag"]);
}

#[test]
fn a_layer_over_the_limit_is_refused_before_it_is_fetched() {
    let registry = Registry::open();
    let pushed = registry.push("1.0", "plain");
    let mut manifest = registry.manifest(&pushed.manifest);
    manifest["layers"][0]["size"] = json!(1_u64 << 40);
    registry.push_manifest("huge", &manifest);
    fs::remove_file(registry.file(&pushed.layer)).unwrap();
    refused(&registry.project(":huge"), &["over the limit of 512"]);
}
