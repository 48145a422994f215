//! What has been pulled once is kept.

use std::fs;

use crate::registry::{Registry, refused, runs};

#[test]
fn only_a_pinned_component_starts_with_the_registry_down() {
    let mut registry = Registry::open();
    let pushed = registry.push("1.0", "plain");
    let project = registry.project(":1.0");
    runs(&project);
    registry.stop();

    refused(&project, &[&format!("cannot reach {}", registry.address), "pinned by digest"]);
    for version in [format!("@{}", pushed.manifest), format!(":1.0@{}", pushed.manifest)] {
        registry.select(&project, &version, "");
        runs(&project);
    }
    registry.select(&project, ":1.0", &format!("sha256 = '{}'", pushed.layer.replace("sha256:", "")));
    runs(&project);
}

#[test]
fn a_damaged_copy_is_pulled_again_and_never_run() {
    let mut registry = Registry::open();
    let pushed = registry.push("1.0", "plain");
    let project = registry.project(&format!("@{}", pushed.manifest));
    runs(&project);
    let copy = project.path("cache/cotillion-host/oci").join(pushed.layer.replace(':', "/"));
    let right = fs::read(&copy).unwrap();

    fs::write(&copy, &right[..100]).unwrap();
    runs(&project);
    assert!(fs::read(&copy).unwrap() == right);

    registry.stop();
    project.copy_guest("command", &copy);
    refused(&project, &["cannot reach"]);
}

#[test]
fn a_copy_that_cannot_be_kept_costs_one_warning() {
    let registry = Registry::open();
    registry.push("1.0", "plain");
    let project = registry.project(":1.0");
    project.write("cache/cotillion-host/oci", "a file, where the folder would be");
    assert_eq!(runs(&project).matches("cannot keep a copy").count(), 1);
}
