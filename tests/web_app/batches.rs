//! Callers of `builtin:redis` that share round trips.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use cotillion_test_support::{Signal, Value, assert_contains, eventually, json};

use crate::probe::{Keys, Probe};
use crate::rolling::RaiseOnDrop;
use crate::servers::{Postgres, Redis};

const COUNTERS: i64 = 6;

fn start(postgres: &Postgres, redis: &Redis, connections: u32) -> Probe {
    let keys = format!("instances = {connections}\nconfig.max-reply = '4KiB'\nrestart.max-backoff = '100ms'");
    let other = "instances = 4\nlimits.call = '3s'";
    Probe::start(postgres, redis, Keys { redis: &keys, probe: "instances = 8", other, ..Keys::default() })
}

/// Each of several callers adds its own number to its own key until `meanwhile` returns. Each sum that comes back
/// must be that caller's next, and the last must be what is stored. Returns the errors.
fn count(probe: &Probe, redis: &Redis, meanwhile: impl FnOnce()) -> Vec<Value> {
    let done = AtomicBool::new(false);
    let caller = |number: i64| {
        let (mut sum, mut errors) = (0, Vec::new());
        while !done.load(Relaxed) {
            let calls = vec![json!({ "increment": [number.to_string(), number] }); 20];
            for answer in probe.begin(calls.into()).wait().json().as_array().unwrap() {
                match answer.get("Err") {
                    Some(error) => errors.push(error.clone()),
                    None => sum += number,
                }
                assert!(answer.get("Ok").is_none_or(|it| *it == sum), "{answer} is not {sum}");
            }
        }
        assert_eq!(redis.cli(&["get", &number.to_string()]), sum.to_string());
        errors
    };
    thread::scope(|scope| {
        let stop = RaiseOnDrop(&done);
        let callers: Vec<_> = (1..=COUNTERS).map(|number| scope.spawn(move || caller(number))).collect();
        eventually("each to count", || each_has_counted(redis).then_some(()));
        meanwhile();
        drop(stop);
        callers.into_iter().flat_map(|caller| caller.join().unwrap()).collect()
    })
}

fn each_has_counted(redis: &Redis) -> bool {
    (1..=COUNTERS).all(|number| redis.cli(&["exists", &number.to_string()]) == "1")
}

/// Holds every write, and returns once a connection has more commands waiting behind its first.
fn pause_on_a_batch(redis: &Redis) {
    eventually("a shared round trip", || {
        redis.cli(&["client", "unpause"]);
        redis.cli(&["client", "pause", "60000", "write"]);
        let is_batch = |client: &str| client.contains("cmd=incrby") && !client.contains(" qbuf=0 ");
        redis.cli(&["client", "list"]).lines().any(is_batch).then_some(())
    });
}

#[test]
fn each_caller_gets_its_own_reply_beside_errors_crashes_and_restarts_with_too_few_connections() {
    let (postgres, redis) = (Postgres::new(), Redis::new());
    let mut probe = start(&postgres, &redis, 5);
    redis.cli(&["setrange", "large", "5000", "x"]);
    let errors = count(&probe, &redis, || {
        for _ in 0..10 {
            assert_contains(probe.error("Server", json!({ "increment": ["large", 1] })).to_string(), &["an integer"]);
            assert_contains(probe.error("Invalid", json!({ "get": "large" })).to_string(), &["max-reply"]);
            assert_eq!(probe.ok(json!({ "round-trip": 4000 })), true);
            probe.ok(json!({ "set": ["large", vec![1; 5000], null] }));
        }
        assert_eq!(probe.begin_as("other", json!([{ "delete": "absent" }, "panic"])).wait().status, 500);
        assert_eq!(probe.project().output(&["ctl", "restart", "redis"]).code, 0);
        let manifest = probe.project().read("system.toml");
        probe.project().write("system.toml", manifest.replace("4KiB", "8KiB"));
        assert_eq!(probe.project().output(&["ctl", "reload"]).code, 0);
        pause_on_a_batch(&redis);
        redis.cli(&["client", "unpause"]);
    });
    assert_eq!((errors, probe.names("component_failed")), (vec![], vec!["other".to_owned()]));
    assert_eq!(probe.0.stop(), 0);
}

#[test]
fn a_caller_that_gives_up_costs_the_others_nothing() {
    let (postgres, redis) = (Postgres::new(), Redis::new());
    let probe = start(&postgres, &redis, 10);
    let errors = count(&probe, &redis, || {
        let calls = Value::from(vec![json!({ "increment": ["hasty", 1] }); 1000]);
        let hasty = [(); 4].map(|()| probe.begin_as("other", calls.clone()));
        eventually("the others to count", || (redis.cli(&["exists", "hasty"]) == "1").then_some(()));
        pause_on_a_batch(&redis);
        hasty.into_iter().for_each(|request| drop(request.wait()));
        redis.cli(&["client", "unpause"]);
    });
    assert_eq!((errors, probe.events_like("component_failed redis")), (vec![], vec![]));
}

#[test]
fn when_the_connection_is_lost_each_caller_is_told_and_no_command_is_repeated() {
    let (postgres, redis) = (Postgres::new(), Redis::new());
    let probe = start(&postgres, &redis, 6);
    let errors = count(&probe, &redis, || {
        pause_on_a_batch(&redis);
        redis.cli(&["client", "kill", "type", "normal"]);
        probe.wait_event("component_failed redis");
        redis.cli(&["client", "unpause"]);
    });
    assert!(errors.len() > 1 && errors.iter().all(|error| error["Unavailable"].is_string()), "{errors:?}");
}

#[test]
fn a_signal_lets_a_shared_round_trip_finish() {
    let (postgres, redis) = (Postgres::new(), Redis::new());
    let mut probe = start(&postgres, &redis, 6);
    let calls = |number: i64| Value::from(vec![json!({ "increment": [number.to_string(), number] }); 1000]);
    redis.cli(&["client", "pause", "60000", "write"]);
    let requests: Vec<_> = (1..=COUNTERS).map(|number| (number, probe.begin(calls(number)))).collect();
    eventually("each to count", || {
        pause_on_a_batch(&redis);
        each_has_counted(&redis).then_some(())
    });
    probe.signal(Signal::TERM);
    probe.wait_event("system_draining");
    redis.cli(&["client", "unpause"]);
    for (number, request) in requests {
        assert_eq!(request.wait().json()[999], json!({ "Ok": 1000 * number }));
    }
    assert_eq!(probe.0.wait_exit(), 0);
}
