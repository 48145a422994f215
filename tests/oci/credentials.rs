//! Passwords come from where `docker login` puts them.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use cotillion_test_support::json;

use crate::registry::{PASSWORD, Registry, USER, refused, runs};

/// `ada:open sesame` and `ada:open barley`, in Base64.
const RIGHT: &str = "YWRhOm9wZW4gc2VzYW1l";
const WRONG: &str = "YWRhOm9wZW4gYmFybGV5";

#[test]
fn only_the_right_password_for_that_registry_works() {
    let registry = Registry::with_password();
    registry.push("1.0", "plain");
    let project = registry.project(":1.0");
    let store = |server: &str, auth| {
        project.write("docker/config.json", json!({ "auths": { server: { "auth": auth } } }).to_string());
    };
    let advice = format!("docker login {}", registry.address);

    refused(&project, &["without credentials", &advice]);
    store("127.0.0.1:1", RIGHT);
    refused(&project, &["none are stored for it", &advice]);
    store(&registry.address, WRONG);
    let mut logs = refused(&project, &["as ada", &advice]);
    store(&registry.address, RIGHT);
    logs += &runs(&project);

    for secret in [PASSWORD, "open barley", RIGHT, WRONG] {
        assert!(!logs.contains(secret), "{logs}");
    }
}

#[test]
fn a_credential_helper_is_asked() {
    let registry = Registry::with_password();
    registry.push("1.0", "plain");
    let project = registry.project(":1.0");
    let (folder, helper) = (project.path("bin"), project.path("bin/docker-credential-scratch"));
    let answer = json!({ "Username": USER, "Secret": PASSWORD });
    project.write(&helper, format!("#!/bin/sh\nread -r server\necho '{answer}'\n"));
    fs::set_permissions(helper, PermissionsExt::from_mode(0o755)).unwrap();
    project.write("docker/config.json", json!({ "credHelpers": { &registry.address: "scratch" } }).to_string());

    refused(&project, &["without credentials", "docker login"]);
    runs(&project.env("PATH", folder));
}

#[test]
fn a_broken_configuration_does_not_stop_a_public_pull() {
    let registry = Registry::open();
    registry.push("1.0", "plain");
    let project = registry.project(":1.0");
    project.write("docker/config.json", "{ not json");
    runs(&project);
}
