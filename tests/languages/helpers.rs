//! The Python and JavaScript helpers behave alike. Each probe is built once and taken through it all.

use std::collections::BTreeMap;
use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use cotillion_test_support::http::Request;
use cotillion_test_support::{Host, assert_contains, eventually, repository};

use crate::scaffold::{Scaffold, call};
use crate::servers::Postgres;

const MANIFEST: &str = r#"
    admin.listen = "127.0.0.1:0"

    [plugins.hooks]
    folder = "plugins"

    [components.postgres]
    wasm = "builtin:postgres"
    instances = 2
    config.url = "${DATABASE_URL}"
    allow.connect = ["${DATABASE_ADDRESS}"]

    [components.app]
    uses = ["hooks", "postgres"]
    allow.plugins = ["hooks"]
    wasm = "app.wasm"
    listen = "127.0.0.1:0"
    limits.handles = 100
    config.needs = "${NEEDS:-}"
"#;

const IMPORTS: &str = "import cotillion:plugins/caller@0.1.0; import cotillion:plugins/manage@0.1.0; \
    import cotillion:plugins/sets@0.1.0; import cotillion:postgres/sql@0.1.0; }";

fn probe(language: &'static str, source: &str) -> (Scaffold, Postgres) {
    let (mut scaffold, postgres) = (Scaffold::new(language, "http"), Postgres::new());
    let project = scaffold.project.env("DATABASE_URL", postgres.url()).env("DATABASE_ADDRESS", postgres.address());
    let read = |path: &str| fs::read(repository().join(path)).unwrap();
    project
        .write(format!("app/{source}"), read(&format!("tests/languages/probes/{source}")))
        .write("app/system.toml", MANIFEST)
        .write("app/wit/deps/postgres.wit", read("wit/postgres/postgres.wit"))
        .write("app/wit/world.wit", project.read("app/wit/world.wit").replace('}', IMPORTS));
    scaffold.project = project;
    scaffold.add_relay();
    (scaffold, postgres)
}

#[test]
fn python() {
    let (mut scaffold, _postgres) = probe("python", "app.py");
    a_python_build_names_the_usual_mistakes(&scaffold);
    scaffold.build();
    scaffold.project = scaffold.project.clone().env("XDG_CACHE_HOME", scaffold.project.path("cache"));
    behaves(&scaffold, "ValueError: no luck", "allow.connect");
    a_second_run_compiles_nothing(&scaffold);
    what_python_sends_is_freed(&scaffold.start());
}

fn what_python_sends_is_freed(host: &Host) {
    let [before, after] = [5, 40].map(|requests| {
        for _ in 0..requests {
            let request = Request::new("PUT", host.address("app"), "/").header("x-name", "");
            assert_eq!(request.body("x".repeat(500_000)).send().body.len(), 500_000);
        }
        host.metric("cotillion_memory_bytes{component=\"app\"}")
    });
    assert!(after - before < 4e6, "20 MB of responses took it from {before} to {after} bytes");
}

#[test]
fn javascript() {
    let (scaffold, _postgres) = probe("javascript", "app.js");
    a_build_names_the_fix(&scaffold, "app/app.js", "export const lifecycle = {};", "`hooks`, `incomingHandler`");
    scaffold.build();
    behaves(&scaffold, "RangeError: no luck", "allow.http");
}

fn behaves(scaffold: &Scaffold, exception: &str, grant: &str) {
    let mut host = scaffold.start();
    host.wait_log("the value of app is probed");
    host.wait_log("tick 2");
    assert_eq!(call(&host, "count", "").unwrap(), "1");
    assert_eq!(call(&host, "year", "2031-05-06").unwrap(), "2031");

    let error = call(&host, "fail", "").unwrap_err();
    assert_eq!(error.lines().next(), Some(exception));
    assert_contains(error, &["misbehave"]);
    assert_contains(call(&host, "wrong", "").unwrap_err(), &["TypeError: wrong must return"]);
    a_missing_grant_is_named(&host, grant);
    assert_contains(
        call(&host, "transact", "").unwrap(),
        &["1 row", "23505", "closed or given away", "parameters[0] must be"],
    );
    serves_http(&host, exception);
    manages_plugins(&host);
    checks_pass_and_fail(&host, exception);

    assert_eq!(call(&host, "count", "").unwrap(), "2", "the instance lives on, with its state");
    assert_eq!(host.stop(), 0);
    assert_contains(host.log(), &["leaving after 2 ticks, because of SIGTERM"]);

    let failed = scaffold.project.clone().env("NEEDS", "store").output(&["run", "app/system.toml"]);
    assert_eq!(failed.code, 1);
    assert_contains(failed.stderr, &["cannot see store", "`uses`"]);
}

fn manages_plugins(host: &Host) {
    assert_eq!(call(host, "install", "(component)").unwrap().len(), 64);
    host.wait_event("plugin_added hooks/acme");
    assert_eq!(call(host, "plugins", "").unwrap(), "acme running, 0 calls, for relay");
}

fn a_missing_grant_is_named(host: &Host, grant: &str) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port().to_string();
    call(host, "reach", &port).unwrap_err();
    assert_contains(host.wait_log(&format!("127.0.0.1:{port}")), &[grant]);
}

fn serves_http(host: &Host, exception: &str) {
    assert_eq!(host.get("app", "/fail").status, 500);
    host.wait_log(exception);

    // More than there are connections.
    for count in 1..=3 {
        assert_eq!(host.get("app", "/leak").status, 500);
        host.wait_nth_log("rolled back a transaction that app left open", count);
    }

    Request::get(host.address("app"), "/cut").try_send().unwrap_err();

    // More requests than the instance may hold handles.
    for _ in 0..120 {
        let answer = Request::new("POST", host.address("app"), "/cookies").header("cookie", "a=1; b=2").send();
        assert!(answer.headers.get_all("set-cookie").iter().eq(["a=1", "b=2"]), "{answer:?}");
    }

    let body = "é".repeat(100_000);
    let echo = Request::new("PUT", host.address("app"), "/?a=1").header("x-name", "Ada").body(body.clone()).send();
    assert_eq!(echo.status, 201);
    assert_eq!(echo.headers["x-seen"], "PUT a=1 Ada");
    assert!(echo.body == body, "{} bytes came back", echo.body.len());
}

fn checks_pass_and_fail(host: &Host, exception: &str) {
    assert_eq!(host.get("admin", "/health/ready").json()["checks"][1]["detail"], "all well");
    call(host, "spoil", "").unwrap();
    let unready =
        eventually("the check to fail", || Some(host.get("admin", "/health/ready")).filter(|r| r.status == 503));
    assert_contains(unready.body, &[exception]);
}

fn a_python_build_names_the_usual_mistakes(scaffold: &Scaffold) {
    scaffold.project.write("app/requirements.txt", "pydantic\n");
    let no_handler = &format!("package local:app; world app {{ include cotillion:lifecycle/service@0.1.0; {IMPORTS}");
    for (file, mistake, fix) in [
        ("app/app.py", "", "add `component = cotillion.Component(start)`"),
        (
            "app/app.py",
            "import cotillion\nasync def start(*_): ...\ncotillion.Component(start)",
            "remove the word `async`",
        ),
        ("app/app.py", "from pydantic import BaseModel", "the package pydantic_core has native code"),
        ("app/wit/world.wit", no_handler, "add `export wasi:http/incoming-handler@0.2.6;` to wit/world.wit"),
    ] {
        a_build_names_the_fix(scaffold, file, mistake, fix);
    }
    scaffold.project.write("app/requirements.txt", "");
}

fn a_build_names_the_fix(scaffold: &Scaffold, file: &str, mistake: &str, fix: &str) {
    let right = scaffold.project.read(file);
    scaffold.project.write(file, mistake);
    let (built, output) = scaffold.try_build();
    assert!(!built);
    assert_contains(output, &[fix]);
    scaffold.project.write(file, right);
}

/// Compiling would write the entry again.
fn a_second_run_compiles_nothing(scaffold: &Scaffold) {
    let cache = scaffold.project.path("cache");
    let before = large_files(&cache);
    assert_eq!(before.len(), 2, "the interpreter and the application are in the cache");
    let second = scaffold.project.output(&["run", "--once", "app/system.toml"]);
    assert_eq!(second.code, 0);
    assert_contains(second.stderr, &["app: loaded from the cache"]);
    assert_eq!(large_files(&cache), before);

    scaffold.project.write("app/app.py", scaffold.project.read("app/app.py") + "edited = True\n");
    scaffold.build();
    assert_eq!(scaffold.project.output(&["compile", "app"]).code, 0);
    let after = large_files(&cache);
    assert!(after.len() == 3 && before.iter().all(|(path, it)| after[path] == *it), "an edit reuses the interpreter");
}

/// The inode and modification time of each file over 4 MB.
fn large_files(folder: &Path) -> BTreeMap<PathBuf, (u64, i64, i64)> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let file = entry.metadata().unwrap();
        if file.is_dir() {
            files.extend(large_files(&entry.path()));
        } else if file.len() > 4_000_000 {
            files.insert(entry.path(), (file.ino(), file.mtime(), file.mtime_nsec()));
        }
    }
    files
}
