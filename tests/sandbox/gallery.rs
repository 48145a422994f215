//! Every way to go wrong, in every phase of a guest's life, beside a neighbour that must not notice.
//!
//! Each test runs one host with a component for each of the [`FAULTS`], all going wrong at once.

use cotillion_test_support::http::{Pending, Request};
use cotillion_test_support::{Event, Host, Load, Project, Signal, eventually, project};

/// A script command that does not return, and the name of the component that runs it.
struct Fault {
    name: &'static str,
    script: &'static str,
    /// Only a time limit ends it. Any other fault ends in a trap.
    is_endless: bool,
    /// The key that the log must name.
    breaches: Option<&'static str>,
}

const FAULTS: [Fault; 8] = [
    Fault { name: "spinner", script: "spin", is_endless: true, breaches: None },
    Fault { name: "sleeper", script: "sleep", is_endless: true, breaches: None },
    Fault { name: "flooder", script: "flood", is_endless: true, breaches: Some("limits.log-rate") },
    Fault { name: "recurser", script: "recurse", is_endless: false, breaches: None },
    Fault { name: "allocator", script: "allocate", is_endless: false, breaches: Some("limits.memory") },
    Fault { name: "hoarder", script: "hoard", is_endless: false, breaches: Some("limits.handles") },
    Fault { name: "trapper", script: "trap", is_endless: false, breaches: None },
    Fault { name: "quitter", script: "exit 1", is_endless: false, breaches: None },
];

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Instantiation,
    Abortable,
    Start,
    Work,
    Call,
    Check,
    DrainHook,
    Handler,
    Destructor,
    Stop,
}

impl Phase {
    /// The manifest line that has a guest run `script` in this phase, where one is needed.
    fn key(self, script: &str, is_endless: bool) -> String {
        let timeout = if is_endless { 200 } else { 60_000 };
        match self {
            Self::Instantiation => format!("env.INSTANTIATE = '{script}'"),
            Self::Abortable => format!("env.ABORTABLE = '{script}'"),
            Self::Start => format!("config.start = '{script}'"),
            Self::Work => format!("config.work = '{script}; say 20'"),
            Self::Check => format!("config.start = 'register readiness broken ({script}) timeout {timeout}'"),
            Self::DrainHook => format!("config.start = 'register drain broken ({script}) timeout {timeout}'"),
            Self::Stop => format!("config.stop = '{script}'"),
            Self::Call | Self::Handler | Self::Destructor => String::new(),
        }
    }

    /// Brings a running component to this phase.
    fn provoke(self, host: &Host, Fault { name, script, .. }: &Fault) -> Option<Pending> {
        let send = |to: &str, script: &str| Some(Request::script(host.address(to), script).begin());
        match self {
            Self::Instantiation | Self::Abortable | Self::Start | Self::Stop => send(name, "fail provoked"),
            Self::Call => send(&format!("{name}-user"), &format!("try call {name} {script}")),
            Self::Destructor => send(&format!("{name}-user"), &format!("new a ({script}); close a")),
            Self::Handler => send(name, script),
            Self::Check => Some(Request::get(host.address("admin"), "/health/ready").begin()),
            Self::Work | Self::DrainHook => None,
        }
    }
}

/// The broken components go wrong in `phase` while the gate `armed` is open.
fn gallery(wasm: &str, phase: Phase) -> Project {
    let mut tables = String::new();
    let mut branches = Vec::new();
    for Fault { name, script, is_endless, .. } in &FAULTS {
        let limit = if *is_endless { "2s" } else { "60s" };
        let key = phase.key(&format!("if $(exists /gates/armed) true (log {name} goes wrong; {script})"), *is_endless);
        tables += &format!(
            r#"
            [components.{name}]
            wasm = "{wasm}"
            listen = "127.0.0.1:0"
            allow.read."/gates" = "gates"
            critical = false
            timeouts = "{limit}"
            restart.max-backoff = "200ms"
            limits = {{ call = "{limit}", memory = "16MiB", handles = 200, log-rate = "8KiB" }}
            {key}
            "#
        );
        let mut branch = vec![name.to_string()];
        if matches!(phase, Phase::Call | Phase::Destructor) {
            let user = if phase == Phase::Call { "scripted.wasm" } else { "linked.wasm" };
            tables +=
                &format!("[components.{name}-user]\nwasm = '{user}'\nlisten = '127.0.0.1:0'\nuses = ['{name}']\n");
            branch.push(format!("{name}-user"));
        }
        branches.push(branch);
    }
    project!(
        r#"
        system.order = ["neighbour", {branches:?}]
        admin.listen = "127.0.0.1:0"
        components.neighbour = {{ wasm = "scripted.wasm", listen = "127.0.0.1:0", instances = 2 }}
        {tables}
        "#
    )
}

/// Waits until the component is blamed for its fault, in any event, and the limit that it broke is named.
#[track_caller]
fn assert_blamed(host: &Host, fault: &Fault) {
    let blames = |event: &Event| {
        event["name"] == fault.name && event["error"].is_object() && event["error"]["message"] != "provoked"
    };
    let event = eventually(&format!("{} to be blamed", fault.name), || host.events().into_iter().find(blames));
    assert_eq!(event["error"]["kind"], if fault.is_endless { "timeout" } else { "trap" }, "{}", *event);
    if let Some(key) = fault.breaches {
        host.wait_log_with(&[fault.name, key]);
    }
}

#[track_caller]
fn assert_ends(mut host: Host) {
    assert_eq!(host.wait_exit(), 0, "none of them is critical");
    assert!(!host.log().contains("panicked at"), "the host panicked");
    assert_eq!(host.names("component_stop_succeeded").last().unwrap(), "neighbour");
    let failed = host.names("component_failed");
    assert!(failed.iter().all(|name| FAULTS.iter().any(|fault| fault.name == name)), "{failed:?}");
}

/// Each is blamed and replaced, and every request to the neighbour is answered.
fn while_serving(wasm: &str, phase: Phase) {
    let host = gallery(wasm, phase).start();
    let load = Load::begin(host.address("neighbour"), "say well", 2);
    host.project().open_gate("armed");
    let provoked: Vec<_> = FAULTS.iter().filter_map(|fault| phase.provoke(&host, fault)).collect();

    // A unit of work may take any time, so only the stop ends an endless one.
    let (stuck, ended) = FAULTS.iter().partition::<Vec<_>, _>(|fault| phase == Phase::Work && fault.is_endless);
    for fault in &stuck {
        host.wait_log(&format!("{} goes wrong", fault.name));
    }
    ended.iter().for_each(|fault| assert_blamed(&host, fault));
    for request in provoked {
        request.wait();
    }
    assert_eq!(host.get("admin", "/health/live").status, 200);

    host.project().close_gate("armed");
    for Fault { name, .. } in ended {
        let ask = || Request::script(host.address(name), "say healed").send();
        eventually(&format!("{name} to heal"), || (ask().body == "healed").then_some(()));
    }
    load.expect_only("well");

    host.signal(Signal::TERM);
    stuck.iter().for_each(|fault| assert_blamed(&host, fault));
    assert_ends(host);
}

/// Each is blamed, and the system starts without them.
fn at_the_first_start(wasm: &str, phase: Phase) {
    let project = gallery(wasm, phase);
    project.open_gate("armed");
    let host = project.start();
    FAULTS.iter().for_each(|fault| assert_blamed(&host, fault));
    assert_eq!(host.get("admin", "/health/ready").status, 200);
    host.signal(Signal::TERM);
    assert_ends(host);
}

/// Each is blamed, and the shutdown goes on to the neighbour.
fn at_the_exit(wasm: &str, phase: Phase) {
    let host = gallery(wasm, phase).start();
    host.project().open_gate("armed");
    host.signal(Signal::TERM);
    FAULTS.iter().for_each(|fault| assert_blamed(&host, fault));
    assert_ends(host);
}

/// A module of tests for a guest that takes scripts as `scripted.wasm` does, and provides `things`.
macro_rules! gallery {
    ($module:ident, $wasm:literal) => {
        gallery! { $module, $wasm:
            instantiation: while_serving(Instantiation),
            abortable: while_serving(Abortable),
            start: while_serving(Start),
            work: while_serving(Work),
            call: while_serving(Call),
            check: while_serving(Check),
            handler: while_serving(Handler),
            destructor: while_serving(Destructor),
            stop: while_serving(Stop),
            first_instantiation: at_the_first_start(Instantiation),
            first_abortable: at_the_first_start(Abortable),
            first_start: at_the_first_start(Start),
            drain_hook: at_the_exit(DrainHook),
            last_stop: at_the_exit(Stop),
        }
    };
    ($module:ident, $wasm:literal: $($test:ident: $when:ident($phase:ident),)*) => {
        mod $module {
            $(#[test]
            fn $test() {
                super::$when($wasm, super::Phase::$phase);
            })*
        }
    };
}

gallery!(blocking, "scripted.wasm");
gallery!(concurrent, "async_scripted.wasm");
