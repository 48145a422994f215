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
pub const WARM: &str = r#"
    [components.api]
    wasm = "bench_hello.wasm"
    listen = "127.0.0.1:0"
    instances = 8
"#;

const REUSE: &str = "--max-instance-reuse-count=1000000";

pub fn hello(rig: &Rig) -> Vec<Measure> {
    let folder = rig.project("");
    let mut servers = vec![
        Server::host(&rig.project(WARM)),
        Server::host(&rig.project(FRESH)),
        Server::peer(&folder, peers::hyper::command()),
        Server::peer(&folder, peers::unguarded::command("connection")),
        Server::peer(&folder, peers::unguarded::command("request")),
    ];
    for options in [&[][..], &[REUSE]] {
        servers
            .extend(peers::wasmtime_serve(rig, "bench-hello", options).map(|command| Server::peer(&folder, command)));
    }

    let results = rig.alternate(&servers, |server| load(rig, server));
    let [warm, fresh, hyper, least_warm, least_fresh, serve, reuse] =
        std::array::from_fn(|index| results.get(index).map(|[rate, _]| rate));
    let [warm_p99, reuse_p99] = [0, 6].map(|index| results.get(index).map(|[_, p99]| p99));
    vec![
        Measure::new("HTTP hello, warm pool", Unit::RequestsPerSecond, warm.unwrap())
            .beside("`wasmtime serve`, reuse", reuse, AtLeast(1.5))
            .beside("`wasmtime serve`", serve, None)
            .beside("hyper, no Wasm", hyper, AtLeast(0.7))
            .beside("unguarded", least_warm, None),
        Measure::new("HTTP hello, warm pool, p99", Unit::Seconds, warm_p99.unwrap()).beside(
            "`wasmtime serve`, reuse",
            reuse_p99,
            AtMost(1.0),
        ),
        Measure::new("HTTP hello, fresh instances", Unit::RequestsPerSecond, fresh.unwrap())
            .beside("`wasmtime serve`", serve, AtLeast(2.0))
            .beside("unguarded", least_fresh, None),
    ]
}

pub fn hello_async(rig: &Rig) -> Vec<Measure> {
    let project = rig.project(&WARM.replace("bench_hello", "bench_hello_async"));
    let peer = peers::wasmtime_serve(rig, "bench-hello-async", &["-Sp3", "-Wcomponent-model-async", REUSE]);
    let servers = Vec::from_iter([Server::host(&project)].into_iter().chain(peer.map(|it| Server::peer(&project, it))));
    let results = rig.alternate(&servers, |server| load(rig, server));
    let measure = Measure::new("HTTP hello on WASI 0.3, warm pool", Unit::RequestsPerSecond, &results[0][0]);
    vec![measure.beside("`wasmtime serve`, reuse", results.get(1).map(|[rate, _]| rate), AtLeast(1.25))]
}

pub fn routes(rig: &Rig) -> Vec<Measure> {
    let route = |number| match number % 4 {
        0 => format!("{{ host = 'shop{number}.example.com', to = 'api' }},"),
        _ => format!("{{ path = '/api/v{}/{{customer}}/thing{number}/*', to = 'api' }},", number % 7),
    };
    let listener =
        format!("[listeners.api]\nlisten = '127.0.0.1:0'\nroutes = [{}]", (0..1000).map(route).collect::<String>());
    let manifests = [WARM.replace("listen =", "#") + &listener, WARM.to_owned()];
    let results = rig.alternate(&manifests.map(|it| Server::host(&rig.project(&it))), |server| {
        let path = "/api/v4/acme/thing501/7";
        assert_eq!(Request::get(server.address, path).send().expect_ok(), HELLO);
        wrk::load(rig, server.address, path, None)
    });
    let [[routed, _], [own, _]] = &results[..] else { unreachable!() };
    let measure = Measure::new("HTTP hello through a listener with 1,000 routes", Unit::RequestsPerSecond, routed);
    vec![measure.beside("its own port", own, AtLeast(0.95))]
}

pub fn load(rig: &Rig, server: &Server) -> [f64; 2] {
    assert_eq!(Request::get(server.address, "/").send().expect_ok(), HELLO);
    wrk::load(rig, server.address, "/", None)
}
