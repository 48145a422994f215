//! A listener's start and drain, and what reloads, crashes and overload do to it.

use std::net::TcpListener;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;

use cotillion_test_support::{Signal, assert_contains, eventually, free_port};

use crate::peer::wait_refused;
use crate::tls::{TLS, issue};
use crate::*;

fn reload(host: &Host, manifest: &str) -> String {
    let outcome = host.project().manifest(manifest).output(&["ctl", "reload"]);
    outcome.stdout + &outcome.stderr
}

#[test]
fn a_hundred_reloads_of_routes_and_certificates_lose_no_request() {
    // The component that serves is added and removed too.
    let version = |round: usize| {
        let guest = ["scripted", "async_scripted"][round % 2];
        let routes = format!(
            "{TLS}routes = [{{ to = 'c{round}' }}, {{ path = '/a/{round}', to = 'a' }}, {{ path = '/b', to = 'b' }}]"
        );
        format!("components.c{round} = {{ wasm = '{guest}.wasm' }}\n{}", manifest(&routes))
    };
    let (project, scratch) = (project!("{}", version(0)), project!());
    let roots = Mutex::new(issue(&project));
    let mut host = project.start();
    let (address, is_over, answered) = (host.address("web"), AtomicBool::new(false), AtomicU64::new(0));
    let client = |path: &str, is_http2| {
        while !is_over.load(Relaxed) {
            let trusted = roots.lock().unwrap().clone();
            Request::get(address, path).header("x-script", "say well").tls(&trusted).http2(is_http2).send().expect_ok();
            answered.fetch_add(1, Relaxed);
        }
    };
    thread::scope(|scope| {
        let clients = [("/", false), ("/", true), ("/b", true)]
            .map(|(path, is_http2)| scope.spawn(move || client(path, is_http2)));
        let operator = scope.spawn(|| {
            let mut last = roots.lock().unwrap().clone();
            for round in 1..=100 {
                let (root, goal) = (issue(&scratch), answered.load(Relaxed) + 6);
                *roots.lock().unwrap() = std::mem::replace(&mut last, root.clone()) + &root;
                eventually("every client to trust it", || (answered.load(Relaxed) >= goal).then_some(()));
                project.write("site.pem", scratch.read("site.pem")).write("site.key", scratch.read("site.key"));
                assert_contains(reload(&host, &version(round)), &["reloaded listeners.web"]);
                let name = Request::get(address, &format!("/a/{round}")).header("x-script", "name").tls(&root).send();
                assert_eq!(name.expect_ok(), "a");
            }
        });
        let outcome = operator.join();
        is_over.store(true, Relaxed);
        clients.into_iter().for_each(|client| client.join().unwrap());
        outcome.unwrap();
    });
    assert_eq!((host.stop(), host.names("listening")), (0, vec!["admin".to_owned(), "web".to_owned()]));
}

#[test]
fn it_opens_once_its_own_components_have_started_and_drains_as_their_ports_would() {
    let slow = |name| {
        format!(
            "components.{name} = {{ wasm = 'scripted.wasm', config.start = 'gate {name}', allow.read.'/gates' = 'gates' }}\n"
        )
    };
    let order = "system.order = ['a', 'first', 'b', 'apps', 'last']\n";
    let project = project!("{order}{}{}{}", slow("first"), slow("last"), manifest(BOTH));
    let mut host = project.run();
    host.wait_log("waiting at gate first");
    assert_eq!(host.names("listening"), ["admin"]);
    project.open_gate("first");
    assert_eq!(raw(&host, "/b", ""), "b /b");
    project.open_gate("last");
    host.wait_event("system_ready");

    let held: Vec<_> = every_way()
        .map(|(path, is_http2)| script(&host, "GET", path, "gate end; say through").http2(is_http2).begin())
        .collect();
    host.wait_nth_log("waiting at gate end", 4);
    host.signal(Signal::TERM);
    wait_refused(host.address("web"));
    project.open_gate("end");
    held.into_iter().for_each(|request| assert_eq!(request.wait().expect_ok(), "through"));
    assert_eq!(host.wait_exit(), 0);
}

#[test]
fn a_crash_a_restart_or_a_full_queue_behind_one_route_leaves_the_others() {
    let host = project!("{}", manifest(BOTH).replace("instances = 2", "limits.queue = 0")).start();
    let held = script(&host, "GET", "/a", "gate end; say through").begin();
    host.wait_log("waiting at gate end");
    assert_eq!(raw(&host, "/a", ""), "503");
    assert_eq!(script(&host, "GET", "/b", "trap").send().status, 500);
    assert_eq!(host.project().output(&["ctl", "restart", "b"]).code, 0);
    assert_eq!(raw(&host, "/b", ""), "b /b");
    host.project().open_gate("end");
    assert_eq!(held.wait().expect_ok(), "through");
    assert_eq!(host.metric(r#"cotillion_requests_total{component="a",status="5xx"}"#), 1.0);
}

#[test]
fn a_port_passes_between_a_component_and_a_listener_and_a_failed_reload_changes_no_route() {
    let (port, taken) = (free_port(), TcpListener::bind("127.0.0.1:0").unwrap());
    let own =
        |keys: &str| format!("admin.control = 'control.sock'\ncomponents.a = {{ wasm = 'scripted.wasm', {keys} }}\n");
    let routed = |path: &str| {
        own("")
            + &format!(
                "listeners.web = {{ listen = '127.0.0.1:{port}', routes = [{{ path = '{path}', to = 'a' }}] }}\n"
            )
    };
    let host = project!("{}", own(&format!("listen = '127.0.0.1:{port}'"))).start();
    let mut peer = Peer::connect(host.address("a"));
    let mut status = |path: &str| {
        peer.send(format!("HEAD {path} HTTP/1.1\r\nhost: h\r\nx-script: say\r\n\r\n"));
        peer.read_through("\r\n\r\n")[9..12].to_owned()
    };
    assert_eq!(status("/x"), "200");
    assert_contains(reload(&host, &routed("/a")), &["added listeners.web"]);
    assert_eq!([status("/x"), status("/a")], ["404", "200"]);

    let second = format!("listeners.zed = {{ listen = '{}', routes = [{{ to = 'a' }}] }}", taken.local_addr().unwrap());
    assert_contains(reload(&host, &(routed("/x") + &second)), &["The listener zed cannot listen"]);
    assert_contains(
        host.project().manifest(&routed("/x")).output(&["ctl", "reload", "a"]).stdout,
        &["nothing has changed"],
    );
    assert_eq!([status("/x"), status("/a")], ["404", "200"]);

    assert_contains(reload(&host, &own("")), &["removed listeners.web"]);
    wait_refused(host.address("web"));
}
