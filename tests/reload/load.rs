//! A hundred reloads, good or bad, under steady load.

use std::fs;

use cotillion_test_support::{Host, Load, Signal, Usage, eventually, guest};

use crate::{marks, rewrite, start};

/// An HTTP component that keeps a resource of its provider from its start.
fn system(db_keys: &str, api_keys: &str) -> String {
    format!(
        "[components.db]
        instances = 2
        config.stop = 'log @db stopped'
        {db_keys}

        [components.api]
        wasm = 'linked.wasm'
        listen = '127.0.0.1:0'
        instances = 2
        config.start = 'new kept (log @thing dropped)'
        config.stop = 'log @api stopped'
        {api_keys}"
    )
}

const DB: &str = "wasm = 'scripted.wasm'";
const REQUEST: &str = "quiet link say x; quiet call db say y; use kept say ok";

/// Makes 100 reloads with requests between them, and asserts that none fails and that the last 80 leak nothing.
fn under_load(host: &Host, reload: impl Fn(usize)) {
    let reload_all = |rounds: std::ops::RangeInclusive<usize>| {
        let load = Load::begin(host.address("api"), REQUEST, 4);
        for round in rounds {
            reload(round);
            load.wait_for(4);
        }
        load.expect_only("ok");
    };
    let idle = host.usage().descriptors;
    let at_rest = || eventually("descriptors to close", || Some(host.usage()).filter(|now| now.descriptors <= idle));
    reload_all(1..=20);
    let before: Usage = at_rest();
    reload_all(21..=100);
    let after = at_rest();
    // One version that stayed would keep a dozen maps, so these allow for less than one in ten.
    assert!(after.maps <= before.maps + 80, "{before:?} {after:?}");
    assert!(after.resident_kib <= before.resident_kib + 16 * 1024, "{before:?} {after:?}");
}

fn count(host: &Host, mark: &str) -> usize {
    marks(host).iter().filter(|each| *each == mark).count()
}

#[test]
fn a_hundred_reloads_of_a_server_and_of_its_provider_fail_no_request_and_leak_nothing() {
    let manifest = |db: usize, api: usize| {
        let file = ["scripted.wasm", "rebuilt.wasm"][db % 2];
        system(&format!("wasm = '{file}'\nconfig.version = {db}"), &format!("config.version = {api}"))
    };
    let mut host = start(&manifest(0, 0));
    // An empty custom section makes it other code, which is loaded and let go each time.
    host.project().write("rebuilt.wasm", [fs::read(guest("scripted")).unwrap(), b"\0\x02\x01x".to_vec()].concat());
    under_load(&host, |round| {
        // The server changes in odd rounds, and the provider alone in even ones.
        rewrite(&host, &manifest(round / 2, round.div_ceil(2)));
        host.signal(Signal::HUP);
        host.wait_nth_event("component_reloaded api", round);
    });
    assert_eq!(host.script("api", "link config version"), "50");
    assert_eq!(host.stop(), 0);
    assert_eq!(host.events_like("component_reloaded db").len(), 50);
    assert_eq!(
        [count(&host, "db stopped"), count(&host, "api stopped"), count(&host, "thing dropped")],
        [102, 202, 202]
    );
    assert!(host.events_like("component_failed").is_empty());
}

#[test]
fn so_do_a_hundred_to_versions_that_are_truncated_ill_typed_failing_or_hanging() {
    let mut host = start(&system(DB, ""));
    let whole = fs::read(guest("scripted")).unwrap();
    host.project().write("truncated.wasm", &whole[..whole.len() / 2]);
    let broken = [
        ("wasm = 'truncated.wasm'".to_owned(), "truncated.wasm is cut short"),
        ("wasm = 'ill-typed.wat'".to_owned(), "things"),
        (format!("{DB}\nconfig.start = 'error bad password'"), "bad password"),
        (format!("{DB}\nconfig.start = 'sleep'\ntimeouts.start = 50"), "timed out after 50ms while starting"),
    ];
    host.project().write("ill-typed.wat", include_str!("ill-typed.wat"));
    under_load(&host, |round| {
        let (keys, cause) = &broken[round % broken.len()];
        rewrite(&host, &system(keys, ""));
        host.signal(Signal::HUP);
        let failed = host.wait_nth_event("component_reload_failed", round);
        assert!(failed.message().contains(cause), "{}", failed.message());
    });
    assert_eq!(host.stop(), 0);
    assert_eq!([count(&host, "db stopped"), count(&host, "api stopped"), count(&host, "thing dropped")], [2, 2, 2]);
}
