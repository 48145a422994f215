//! The hello guest under load.

use cotillion_test_support::http::Request;

use crate::measure::Target::{AtLeast, AtMost};
use crate::measure::{Measure, Unit};
use crate::peers::{self, Server, hyper::HELLO};
use crate::rig::Rig;
use crate::wrk;

const FRESH: &str = r#"
    [components.api]
    wasm = "bench_hello.wasm"
    listen = "127.0.0.1:0"
"#;
const WARM: &str = r#"
    [components.api]
    wasm = "bench_hello.wasm"
    listen = "127.0.0.1:0"
    instances = 8
"#;

pub fn hello(rig: &Rig) -> Vec<Measure> {
    let folder = rig.project("");
    let mut servers = vec![
        Server::host(&rig.project(WARM)),
        Server::host(&rig.project(FRESH)),
        Server::peer(&folder, peers::hyper::command()),
    ];
    for options in [&[][..], &["--max-instance-reuse-count=1000000"]] {
        servers.extend(peers::wasmtime_serve(rig, options).map(|command| Server::peer(&folder, command)));
    }

    let results = rig.alternate(&servers, |server| load(rig, server));
    let [warm, fresh, hyper, serve, reuse] = [0, 1, 2, 3, 4].map(|index| results.get(index).map(|[rate, _]| rate));
    let [warm_p99, reuse_p99] = [0, 4].map(|index| results.get(index).map(|[_, p99]| p99));
    vec![
        Measure::new("HTTP hello, warm pool", Unit::RequestsPerSecond, warm.unwrap())
            .beside("`wasmtime serve`, reuse", reuse, AtLeast(1.25))
            .beside("`wasmtime serve`", serve, AtLeast(6.0))
            .beside("hyper, no Wasm", hyper, AtLeast(0.7)),
        Measure::new("HTTP hello, warm pool, p99", Unit::Seconds, warm_p99.unwrap()).beside(
            "`wasmtime serve`, reuse",
            reuse_p99,
            AtMost(1.0),
        ),
        Measure::new("HTTP hello, fresh instances", Unit::RequestsPerSecond, fresh.unwrap()).beside(
            "`wasmtime serve`",
            serve,
            AtLeast(1.25),
        ),
    ]
}

pub fn neighbours(rig: &Rig) -> Vec<Measure> {
    let spinner = |name| format!("[components.{name}]\nwasm = 'scripted.wasm'\nconfig.work = 'log spinning; spin'\n");
    let host = rig.project(&[WARM, &spinner("left"), &spinner("right")].concat()).start();
    host.wait_nth_log("spinning", 2);
    let [rate, p99] = rig.repeat(|| wrk::load(rig, host.address("api"), "/", None));
    assert_eq!(host.events_like("component_failed"), [], "the neighbours spin throughout");
    vec![
        Measure::new("HTTP hello beside two spinning guests, p99", Unit::Seconds, &p99).at_most(10e-3),
        Measure::new("HTTP hello beside two spinning guests", Unit::RequestsPerSecond, &rate),
    ]
}

fn load(rig: &Rig, server: &Server) -> [f64; 2] {
    assert_eq!(Request::get(server.address, "/").send().expect_ok(), HELLO);
    wrk::load(rig, server.address, "/", None)
}
