//! Members that start at their first call, and stop when they are unused.

use cotillion_test_support::Load;
use cotillion_test_support::http::Request;

use crate::*;

fn states(host: &Host) -> Vec<Value> {
    json(host, "list").as_array().unwrap().iter().map(|it| it["state"].clone()).collect()
}

#[test]
fn an_idle_member_starts_at_a_call_however_low_its_call_limit_and_stops_when_unused() {
    with_each_guest(|application, member| {
        let project = system(
            application,
            "idle = '200ms'\nlimits.call = '1s'\nconfig = { start = 'sleep 1200', stop = 'log leaving' }",
        );
        project.copy_guest(member, "plugins/a.wasm");
        let host = start(&project);
        let listed = json(&host, "list")[0].take();
        assert_eq!((&listed["state"], listed["exports"][0].is_string()), (&"idle".into(), true));
        assert_eq!(host.events_like("component_start_initiated hooks/a"), []);
        for round in 1..=2 {
            assert_eq!(ask(&host, "in a (sleep 500; count calls)"), "1");
            host.wait_nth_event("component_stop_succeeded hooks/a", round);
        }
        assert_eq!(json(&host, "list")[0], listed);
        let usage = json(&host, "usage hooks/a");
        assert_eq!((&usage["calls"], &usage["memoryBytes"]), (&2.into(), &0.into()));
        assert_eq!(plugin(&host, "logs hooks/a"), "leaving\nleaving\n");
    });
}

#[test]
fn no_call_is_lost_between_a_stop_and_the_next_start() {
    with_each_guest(|application, _| {
        let project = system(application, "idle = '1ms'\nlimits.active = 1");
        project.write("plugins/a.wasm", numbered(1)).write("plugins/b.wasm", numbered(2));
        let host = start(&project);
        let load = Load::begin(host.address("api"), "number a; number b", 3);
        host.wait_nth_event("component_stop_succeeded", 100);
        load.expect_only("1\n2");
    });
}

#[test]
fn past_the_active_limit_the_longest_unused_is_stopped_but_not_one_in_a_call() {
    let project =
        system("application", "idle = '1h'\nlimits = { active = 2, call = '60s' }\nallow.read.'/gates' = 'gates'");
    ["a", "b", "c"].iter().for_each(|name| _ = project.copy_guest("scripted", format!("plugins/{name}.wasm")));
    let host = start(&project);
    ask(&host, "in a name; sleep 5; in b name; sleep 5; in a name; sleep 5; in c name");
    host.wait_event("component_stop_succeeded hooks/b");
    assert_eq!(states(&host), ["running", "idle", "running"]);

    let long = Request::script(host.address("api"), "in a gate a").begin();
    host.wait_log("waiting at gate a");
    ask(&host, "sleep 5; in c name; in b name");
    assert_eq!(states(&host), ["running", "running", "idle"]);
    project.open_gate("a");
    long.wait().expect_ok();
}

#[test]
fn an_idle_member_holds_no_memory_map() {
    let project = system("application", "idle = '100ms'");
    (0..100).for_each(|number| _ = project.write(format!("plugins/m{number}.wasm"), numbered(number)));
    let host = start(&project);
    let before = host.usage().maps;
    (0..100).for_each(|number| assert_eq!(ask(&host, &format!("number m{number}")), number.to_string()));
    host.wait_nth_event("component_stop_succeeded", 100);
    eventually("the maps to go", || (host.usage().maps < before + 50).then_some(()));
}
