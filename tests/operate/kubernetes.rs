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

const SCHEDULED: &str = "system.name = 'nightly'\nadmin.listen = '0.0.0.0:9090'\n\
    components.api.wasm = 'a.wasm'\n\
    components.report = { wasm = 'a.wasm', schedule = { cron = '0 3 * * MON-WED', zone = 'Europe/Paris' } }\n\
    components.'_' = { wasm = 'a.wasm', schedule.every = '5m' }\n\
    listeners.web = { listen = '0.0.0.0:8443', tls = { cert = 'site.pem', key = 'site.key' }, routes = [{ to = 'api' }] }";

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
    let secret = ORDERS.replace("\"orders\"", "'secret'").replace("pool =", "token = 'hunter2', pool =");
    for (name, manifest) in [
        ("orders", ORDERS),
        ("secret", &secret),
        ("awkward", AWKWARD),
        ("scheduled", SCHEDULED),
        ("empty", "system.name = 'empty'\nadmin.listen = '0.0.0.0:9090'"),
    ] {
        project.write("system.toml", manifest).write(name, succeed(&project, &["deploy", "kubernetes"]));
    }
    // This one shows that the validation is strict.
    project.write("misspelt", project.read("empty").replace("empty", "misspelt").replace("startupProbe", "startProbe"));

    let mut validate = Command::new(repository().join("scripts/validate-kubernetes"));
    let verdict = validate
        .args(["orders", "secret", "awkward", "scheduled", "empty", "misspelt"].map(|name| project.path(name)))
        .output()
        .unwrap();
    let (created, refused) = (String::from_utf8_lossy(&verdict.stdout), String::from_utf8_lossy(&verdict.stderr));
    assert_eq!(
        created.lines().filter(|line| !line.contains("misspelt")).count(),
        5 + 5 + 4 + 6 + 3,
        "{created}{refused}"
    );
    assert_eq!(refused.lines().count(), 1, "{refused}");
    assert_contains(refused, &["misspelt", "unknown field", "startProbe"]);
}

#[test]
fn what_could_not_work_in_a_pod_is_refused_with_the_fix() {
    let project = deployer();
    let [code, secret, spool] =
        ["db.wasm", "secrets/", "spool\" }"].map(|path| project.path(path).display().to_string());
    for (from, to, error) in [
        ("0.0.0.0:8080", "127.0.0.1:8080", &["loopback", "system.toml:15", "listen on \"0.0.0.0:8080\""][..]),
        ("0.0.0.0:8080", "10.1.2.3:8080", &["not known beforehand"]),
        ("0.0.0.0:9090", "0.0.0.0:0", &["picked at the start"]),
        ("listen = \"0.0.0.0:9090\"", "", &["probes need the admin listener", "0.0.0.0:9090"]),
        ("flip-window = \"5s\"", "stop-on = ['SIGTERM']", &["put \"SIGTERM\" in `exit-on`"]),
        ("db.wasm", "../db.wasm", &["leaves the manifest's folder"]),
        ("db.wasm", &code, &["is absolute", "system.toml:6", "relative to the manifest"]),
        ("secrets/", &secret, &["is absolute"]),
        ("spool\" }", &spool, &["is absolute"]),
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
    assert!(outcome.stderr.contains("`config.Api_Token` may hold a secret") && !outcome.stderr.contains("hunter2"));
    assert_contains(outcome.stderr, &["cpu = \"baseline\"", "flip-window = \"5s\"", "sidecar"]);
}

fn objects(project: &Project, keys: &str, args: &[&str]) -> String {
    project.manifest(&format!("admin.listen = '0.0.0.0:9090'\nsystem.name = 'shop'\n[components.api]\n{keys}"));
    succeed(project, &[&["deploy", "kubernetes"], args].concat())
}

#[test]
fn no_password_is_put_in_a_config_map() {
    for (keys, is_secret) in [
        ("config.password = 'hunter2'", true),
        ("config.url = 'postgres://app:hunter2@db/orders'", true),
        ("config.url = '${URL:-redis://:hunter2@cache}'", true),
        ("env.DB = 'host=db password=hunter2'", true),
        ("args = ['-p', 'hunter2']", true),
        ("config = { url = 'postgres://app:${PASSWORD}@db', password = '${PASSWORD}', size = 4 }", false),
    ] {
        let yaml = objects(&project!(), &format!("wasm = 'a.wasm'\n{keys}"), &[]);
        assert_eq!(
            [yaml.contains("secretName: shop-manifest"), yaml.contains("kind: ConfigMap")],
            [is_secret, !is_secret],
            "{keys}"
        );
    }
}

#[test]
fn a_writable_folder_outlives_a_pod_and_is_the_same_for_every_replica() {
    let keys = "wasm = 'a.wasm'\nallow.write.'/data' = 'uploads'";
    let yaml = objects(&project!(), keys, &["--storage", "5GiB"]);
    assert_contains(&yaml, &["claimName: shop", "kind: PersistentVolumeClaim", "ReadWriteMany", "storage: 5120Mi"]);
    assert!(!yaml.contains("emptyDir"));
    assert_contains(objects(&project!(), &format!("{keys}\nreload = 'stop-first'"), &[]), &["ReadWriteOnce"]);
}

#[test]
fn the_pods_memory_counts_every_instance_that_is_allowed() {
    for (keys, instances) in [
        ("wasm = 'stock_http.wasm'", 256),
        ("wasm = 'stock_http.wasm'\ninstances = 4", 4),
        ("wasm = 'scripted.wasm'", 1),
        ("wasm = 'scripted.wasm'\nrecycle.calls = 9", 2),
    ] {
        let yaml = objects(&project!(), &format!("{keys}\nlisten = '0.0.0.0:8080'\nlimits.memory = '10MiB'"), &[]);
        let limit = yaml.split("limits:").last().unwrap().split_whitespace().nth(1).unwrap();
        assert_eq!(limit, format!("{}Mi", 256 + 10 * instances), "{keys}");
    }
}

#[test]
fn a_key_value_file_has_a_volume_and_one_pod() {
    let project = project!("admin.listen = '0.0.0.0:9090'\ncomponents.store.wasm = 'builtin:keyvalue'");
    let objects = project.output(&["deploy", "kubernetes"]).stdout;
    assert_contains(objects, &["replicas: 1", "Recreate", "mountPath: /app/data", "ReadWriteOnce"]);
    assert_contains(project.output(&["deploy", "kubernetes", "--replicas", "2"]).stderr, &["builtin:redis"]);
}

#[test]
fn with_several_replicas_each_schedule_is_a_cron_job() {
    let project = project!();
    let yaml = succeed(project.write("system.toml", SCHEDULED), &["deploy", "kubernetes"]);
    let jobs =
        ["name: nightly-report", "0 3 * * mon-wed", "timeZone: Europe/Paris", "*/5 * * * *", "--job", "--no-schedules"];
    assert_contains(&yaml, &jobs);
    assert_contains(&yaml, &["port: 8443", "mountPath: /app/site.key"]);
    let alone = succeed(&project, &["deploy", "kubernetes", "--replicas", "1"]);
    assert!(!jobs.iter().skip(4).any(|text| alone.contains(text)));
    project.write("system.toml", SCHEDULED.replace("5m", "7m"));
    assert_contains(project.output(&["deploy", "kubernetes"]).stderr, &["a CronJob cannot keep this schedule"]);
}
