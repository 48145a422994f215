//! Python and JavaScript guests, from the projects that `new` writes. A quick run leaves these to the tests.

use std::fs;
use std::time::Instant;

use cotillion_test_support::{Project, repository};

use crate::measure::Target::AtMost;
use crate::measure::{Measure, Samples, Unit};
use crate::peers::{self, Server};
use crate::rig::Rig;
use crate::wrk;

const WIT: &str = "package bench:scripts; interface answer { get: func() -> u32; } world plugin { export answer; }";
const PLUGIN: [&str; 2] = ["--wit", "plugin.wit"];
const SET: &str =
    "admin.control = 'control.sock'\nplugins.set = { folder = 'plugins', exports = ['bench:scripts/answer'] }";

fn source(language: &str) -> &'static str {
    match language {
        "python" => "app/app.py",
        "rust" => "app/src/lib.rs",
        _ => "app/app.js",
    }
}

fn scaffold(project: &Project, language: &str, options: &[&str]) {
    let made = project.write("plugin.wit", WIT).output(&[&["new", "app", "--lang", language], options].concat());
    assert_eq!(made.code, 0, "{}", made.stderr);
}

/// Makes the project `app` if there is none, and builds it with this source.
pub fn build(project: &Project, language: &str, options: &[&str], text: &str) -> Vec<u8> {
    if !project.path("app").exists() {
        scaffold(project, language, options);
    }
    let output = project.write(source(language), text).command(&["build", "app"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    fs::read(project.path("app/app.wasm")).unwrap()
}

pub fn uploads(rig: &Rig) -> Vec<Measure> {
    let (script, python) = (rig.project(""), rig.project(""));
    let class = |number| format!("class Answer:\n    def get(self): return {number}");
    let files = [
        build(&script, "javascript", &PLUGIN, "export const answer = { get: () => 0 };"),
        build(&python, "python", &PLUGIN, &class(1)),
        build(&python, "python", &PLUGIN, &class(2)),
    ];
    let [script, first, second] = rig.repeat(|| {
        let project = rig.project(SET);
        let project = project.clone().env("XDG_CACHE_HOME", project.path("cache"));
        let _host = project.start();
        [0, 1, 2].map(|number| {
            let (name, project) = (format!("set/m{number}"), project.write("upload.wasm", &files[number]));
            let began = Instant::now();
            project.output(&["ctl", "plugin", "put", &name, "upload.wasm"]);
            assert_eq!(project.output(&["ctl", "call", &name, "get"]).stdout, format!("{number}\n"));
            began.elapsed().as_secs_f64()
        })
    });
    let size = Samples::from_iter([files[0].len() as f64 / 1024.0]);
    vec![
        Measure::new("A JavaScript plugin's file", Unit::KiB, &size).at_most(3072.0),
        Measure::new("From its upload to its first answer, with an empty cache", Unit::Seconds, &script).at_most(3.0),
        Measure::new("The same for a second Python plugin", Unit::Seconds, &second).beside(
            "the first",
            &first,
            AtMost(1.0 / 3.0),
        ),
    ]
}

pub fn edits(rig: &Rig) -> Vec<Measure> {
    let measure = |(language, title, limit)| {
        let project = rig.project("").env("CARGO_TARGET_DIR", repository().join("target/guests"));
        let project = project.clone().env("XDG_CACHE_HOME", project.path("cache"));
        scaffold(&project, language, &PLUGIN);
        let (stub, mut edits) = (project.read(source(language)), 0);
        assert!(project.command(&["build", "app"]).output().unwrap().status.success());
        let host = project.spawn(project.command(&["dev", "app"]));
        host.wait_log(": ready");
        let [seconds] = rig.repeat(|| {
            edits += 1;
            project.write(source(language), stub.replace(" 0", &format!(" {edits}")));
            host.wait_nth_log("Wrote app.wasm", edits + 1);
            let began = Instant::now();
            host.wait_nth_log("host: reloaded app", edits);
            assert_eq!(project.output(&["ctl", "-f", "app", "call", "app", "get"]).stdout, format!("{edits}\n"));
            [began.elapsed().as_secs_f64()]
        });
        Measure::new(format!("In `dev`, from a {title} build's end to its first answer"), Unit::Seconds, &seconds)
            .at_most(limit)
    };
    [("rust", "Rust", 1.0), ("javascript", "JavaScript", 3.0)].map(measure).into()
}

/// The growth of the process over 100,000 requests to one instance, after some to warm it.
pub fn leaks(rig: &Rig) -> Vec<Measure> {
    let origin = Server::peer(&rig.project(""), peers::hyper::command());
    let url = format!("http://{}", origin.address);
    let python = "from urllib.request import urlopen\n\
        def app(_, start): start('200 OK', []); return [urlopen('URL').read()]";
    let measure = |(language, title, text, warming): (_, _, &str, f64)| {
        let project = rig.project(&format!(
            "components.api = {{ wasm = 'app/app.wasm', listen = '127.0.0.1:0', allow.http = ['{url}'] }}"
        ));
        build(&project, language, &["--kind", "http"], &text.replace("URL", &url));
        assert!(project.command(&["compile"]).output().unwrap().status.success());
        let server = Server::host(&project);
        let [before, after] = [warming, 100_000.0].map(|mut left| {
            while left > 0.0 {
                left -= wrk::load(rig, server.address, "/", None)[0] * f64::from(rig.size(3, 1));
            }
            server.process.usage().resident_kib as f64
        });
        assert_eq!(server.process.names("component_failed"), [""; 0]);
        let title = format!("Growth over 100,000 {title} requests that each make one");
        Measure::new(title, Unit::KiB, &Samples::from_iter([(after - before).max(0.0)])).at_most(4096.0)
    };
    let script = "export default { fetch: () => fetch('URL', { signal: AbortSignal.timeout(1000) }) };";
    // SpiderMonkey's heap takes tens of thousands of requests to reach its full size.
    [("python", "Python", python, 10_000.0), ("javascript", "JavaScript", script, 100_000.0)].map(measure).into()
}
