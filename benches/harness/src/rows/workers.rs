//! HTTP plugins beside workerd's workers.

use std::fs;

use cotillion_test_support::http::Request;
use cotillion_test_support::{eventually, guest};

use super::http::{WARM, load};
use super::plugins::numbered;
use super::scripts::build;
use crate::measure::Target::{AtLeast, AtMost};
use crate::measure::{Measure, Unit, rounded};
use crate::peers::{Server, workerd};
use crate::rig::Rig;

const MANIFEST: &str = r#"
    [plugins.pages]
    folder = "plugins"
    exports = ["wasi:http/incoming-handler"]
    instances = 2
    limits.queue = 32

    [listeners.api]
    listen = "127.0.0.1:0"
    routes = [{ path = "/{plugin}", to = "pages/{plugin}" }, { path = "/", to = "pages/m0" }]
"#;

pub fn beside_workerd(rig: &Rig) -> Vec<Measure> {
    let (count, project, code) = (rig.size(1_000, 3), rig.project(MANIFEST), fs::read(guest("bench_hello")).unwrap());
    (0..count).for_each(|number| _ = project.write(format!("plugins/m{number}.wasm"), numbered(&code, number)));
    assert!(project.command(&["compile"]).output().unwrap().status.success());
    let mut servers = vec![Server::host(&project)];
    for number in 0..count {
        eventually("a member to serve", || {
            (Request::get(servers[0].address, &format!("/m{number}")).send().status == 200).then_some(())
        });
    }
    if let Some(program) = rig.workerd() {
        let script = rig.project(&WARM.replace("bench_hello", "app/app"));
        build(&script, "javascript", &["--kind", "http"], workerd::WORKER);
        assert!(script.command(&["compile"]).output().unwrap().status.success());
        servers.extend([workerd::start(&program, &project, count), Server::host(&script)]);
    }
    let results = rig.alternate(&servers, |server| [load(rig, server)[0], server.process.usage().resident_kib as f64]);
    let ([rate, memory], [theirs, their_memory]) = (&results[0], [0, 1].map(|at| Some(&results.get(1)?[at])));
    let title = format!("HTTP hello from one of {} running Rust plugins", rounded(count as f64));
    let script = results
        .get(2)
        .map(|[rate, _]| Measure::new("HTTP hello in JavaScript, warm pool", Unit::RequestsPerSecond, rate));
    let mut measures = vec![
        Measure::new(&title, Unit::RequestsPerSecond, rate).beside("workerd", theirs, AtLeast(2.0)),
        Measure::new(title + ", memory", Unit::KiB, memory).beside("workerd", their_memory, AtMost(1.0)),
    ];
    measures.extend(script.map(|it| it.beside("workerd", theirs, None)));
    measures
}
