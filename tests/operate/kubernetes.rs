use std::process::Command;

use cotillion_test_support::{Project, assert_contains, project, repository};

use crate::{fail, succeed};

const ORDERS: &str = r#"[system]
name = "orders"
timeouts.stop = "15s"

[components.db]
wasm = "db.wasm"
instances = 2
limits.memory = "64MiB"
config = { url = "${DATABASE_URL}", pool = "${POOL:-4}", password = { file = "secrets/db password" } }
allow.connect = ["${DATABASE_ADDRESS}"]
allow.write = { "/spool" = "spool" }

[components.api]
wasm = "oci://example.com/api:1"
listen = "0.0.0.0:8080"

[admin]
listen = "0.0.0.0:9090"
control = "/run/orders/control.sock"

[shutdown]
flip-window = "5s"

[engine]
cpu = "baseline"
"#;

/// Names and values that YAML or Kubernetes would take for something else.
const AWKWARD: &str = "  system.name = '2 Café: Orders!'\r\nadmin.listen = '[::]:81'\t# ---\r\n\
    [components.no]\nwasm = 'a.wasm'\nlisten = '0.0.0.0:80'\nreload = 'stop-first'\ncritical = '${Y}'\ninstances = '${N}'\n\
    args = [{ file = 'a/key' }, { file = 'b/key' }, '${key}', '${NULL}']\n\
    [components.NO]\nwasm = 'a.wasm'\nlisten = '0.0.0.0:82'\n\
    [components.'a very long name, indeed']\nwasm = 'a.wasm'\nlisten = '0.0.0.0:83'";

fn deployer() -> Project {
    project!()
        .env("DATABASE_URL", "postgres://app:hunter2@db")
        .env("DATABASE_ADDRESS", "db:5432")
        .env("Y", "true")
        .env("N", "010")
}

#[test]
fn the_objects_follow_the_manifest_and_hold_no_secret() {
    let project = deployer();
    project.write("system.toml", ORDERS).write("secrets/db password", "hunter2");
    let outcome = project.output(&["deploy", "kubernetes", "--image", "example.com/orders:1"]);
    assert_eq!((outcome.code, outcome.stderr.as_str()), (0, ""));
    assert!(!outcome.stdout.contains("hunter2"));
    insta::assert_snapshot!("orders", outcome.stdout);
}

#[test]
fn a_real_api_server_accepts_them_under_strict_validation() {
    let project = deployer();
    for (name, manifest) in
        [("orders", ORDERS), ("awkward", AWKWARD), ("empty", "system.name = 'empty'\nadmin.listen = '0.0.0.0:9090'")]
    {
        project.write("system.toml", manifest).write(name, succeed(&project, &["deploy", "kubernetes"]));
    }
    // This one shows that the validation is strict.
    project.write("misspelt", project.read("empty").replace("empty", "misspelt").replace("startupProbe", "startProbe"));

    let mut validate = Command::new(repository().join("scripts/validate-kubernetes"));
    let verdict =
        validate.args(["orders", "awkward", "empty", "misspelt"].map(|name| project.path(name))).output().unwrap();
    let (created, refused) = (String::from_utf8_lossy(&verdict.stdout), String::from_utf8_lossy(&verdict.stderr));
    assert_eq!(created.lines().filter(|line| !line.contains("misspelt")).count(), 4 + 4 + 3, "{created}{refused}");
    assert_eq!(refused.lines().count(), 1, "{refused}");
    assert_contains(refused, &["misspelt", "unknown field", "startProbe"]);
}

#[test]
fn what_could_not_work_in_a_pod_is_refused_with_the_fix() {
    let project = deployer();
    for (from, to, error) in [
        ("0.0.0.0:8080", "127.0.0.1:8080", &["loopback", "system.toml:15", "listen on \"0.0.0.0:8080\""][..]),
        ("0.0.0.0:8080", "10.1.2.3:8080", &["not known beforehand"]),
        ("0.0.0.0:9090", "0.0.0.0:0", &["picked at the start"]),
        ("listen = \"0.0.0.0:9090\"", "", &["probes need the admin listener", "0.0.0.0:9090"]),
        ("flip-window = \"5s\"", "stop-on = ['SIGTERM']", &["put \"SIGTERM\" in `exit-on`"]),
        ("db.wasm", "../db.wasm", &["leaves the manifest's folder"]),
        ("secrets/", "../", &["no place in the pod"]),
        ("/run/orders/", "", &["root is read-only"]),
        ("\"orders\"", "\"注文\"", &["set `name`"]),
    ] {
        project.write("system.toml", ORDERS.replace(from, to));
        assert_contains(fail(&project, 2, &["deploy", "kubernetes"]), error);
    }
}

#[test]
fn what_would_work_badly_gets_a_warning() {
    let project = deployer().env("DATABASE_ADDRESS", "localhost:5432");
    project.write(
        "system.toml",
        ORDERS.replace("baseline", "native").replace("\"5s\"", "0").replace("pool =", "Api_Token = 'hunter2', pool ="),
    );
    let outcome = project.output(&["deploy", "kubernetes"]);
    assert_eq!((outcome.code, outcome.stderr.matches("warning:").count()), (0, 4));
    assert!(
        outcome.stderr.contains("`config.Api_Token` will be in the ConfigMap") && !outcome.stderr.contains("hunter2")
    );
    assert_contains(outcome.stderr, &["cpu = \"baseline\"", "flip-window = \"5s\"", "sidecar"]);
}
