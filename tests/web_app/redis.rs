//! Commands and queues in `builtin:redis`.

use cotillion_test_support::{Value, assert_contains, eventually, json};

use crate::probe::{Keys, Probe};
use crate::servers::{Postgres, Redis};

fn request(line: &str) -> Value {
    let mut words = line.split(' ');
    json!({ "name": words.next(), "arguments": words.map(|word| json!({ "Text": word })).collect::<Vec<_>>() })
}

fn command(line: &str) -> Value {
    let request = request(line);
    json!({ "command": [request["name"], request["arguments"]] })
}

#[test]
fn commands_give_their_replies_and_errors() {
    let (postgres, redis) = (Postgres::new(), Redis::new());
    let probe = Probe::start(&postgres, &redis, Keys::default());
    let binary = json!([0, 255, 13, 10]);

    assert_eq!(probe.ok(json!({ "get": "a b\r\n" })), Value::Null);
    probe.ok(json!({ "set": ["a b\r\n", binary, null] }));
    assert_eq!(probe.ok(json!({ "get": "a b\r\n" })), binary);
    assert_eq!(redis.cli(&["pttl", "a b\r\n"]), "-1");
    assert_eq!(probe.ok(json!({ "expire": ["a b\r\n", 500_000] })), true);
    assert_eq!(probe.ok(json!({ "set-if-absent": ["lock", b"mine", 500_000] })), true);
    assert_eq!(probe.ok(json!({ "set-if-absent": ["lock", b"yours", null] })), false);
    for key in ["a b\r\n", "lock"] {
        assert!((1..=500_000).contains(&redis.cli(&["pttl", key]).parse::<i64>().unwrap()));
    }
    assert_eq!([0, 1].map(|_| probe.ok(json!({ "delete": "lock" }))), [true, false]);
    assert_eq!([5, -7].map(|by| probe.ok(json!({ "increment": ["n", by] }))), [5, -2]);
    assert_eq!(probe.ok(json!({ "publish": ["news", b"hello"] })), 0);
    assert_eq!(probe.ok(json!({ "round-trip": 8 << 20 })), true);

    let script = json!({ "Text": "return {ARGV[1], {tonumber(ARGV[2]), false, {}}, 'é'}" });
    assert_eq!(
        probe.ok(json!({ "command": ["eval", [script, { "Integer": 0 }, { "Bytes": binary }, { "Integer": -3 }]] })),
        json!([{ "Array": 3 }, { "Bytes": binary }, { "Array": 3 }, { "Integer": -3 }, "Nil", { "Array": 0 }, { "Text": "é" }])
    );
    assert_contains(probe.error("Server", command("LPUSH n x")).to_string(), &["WRONGTYPE"]);
    // The server quotes these bytes in its error.
    let unknown = probe.error("Server", json!({ "command": ["nonesuch", [{ "Bytes": [255] }]] }));
    assert_contains(unknown.to_string(), &["unknown command"]);
    let unknown = json!({ "name": "nonesuch", "arguments": [{ "Bytes": [255] }] });
    let replies = probe.ok(json!({ "pipeline": [request("PING"), unknown, request("PING")] }));
    assert_contains(replies[1][0]["Failed"].to_string(), &["unknown command"]);
    assert_eq!(replies[2], json!([{ "Text": "PONG" }]));
    for line in ["select 1", "MULTI", "Subscribe news", "client reply off"] {
        probe.error("Invalid", command(line));
        probe.error("Invalid", json!({ "pipeline": [request("INCR n"), request(line)] }));
    }

    for (kind, count) in [("pipeline", -1), ("transaction", 0)] {
        let replies = probe.ok(json!({ kind: [request("INCR n"), request("LPOP n"), request("MGET n absent")] }));
        assert_eq!(replies[0], json!([{ "Integer": count }]));
        assert_contains(replies[1][0]["Failed"].to_string(), &["WRONGTYPE"]);
        assert_eq!(replies[2], json!([{ "Array": 2 }, { "Text": count.to_string() }, "Nil"]));
        assert_eq!(probe.ok(json!({ kind: [] })), json!([]));
    }
    let discarded = probe.error("Server", json!({ "transaction": [request("INCR n"), request("GET")] }));
    assert_contains(discarded.to_string(), &["wrong number of arguments"]);

    for (depth, is_read) in [(90, true), (5000, false)] {
        let nested = format!("local t = 1 for i = 1, {depth} do t = {{t}} end return t");
        let answer = probe.call(json!({ "command": ["eval", [{ "Text": nested }, { "Integer": 0 }]] }));
        assert_eq!((answer["Ok"].is_array(), answer["Err"]["Invalid"].is_string()), (is_read, !is_read), "{answer}");
    }
    probe.ok(command("client setname mine"));
    assert_eq!(probe.ok(command("client getname")), json!(["Nil"]));

    redis.cli(&["setrange", "huge", "20000000", "x"]);
    assert_contains(probe.error("Invalid", json!({ "get": "huge" })).to_string(), &["config.max-reply"]);
    assert_eq!(probe.ok(json!({ "get": "n" })), json!(b"0"));
    assert_eq!(probe.events_like("component_failed"), []);
}

#[test]
fn a_message_is_delivered_until_it_is_acknowledged() {
    let (postgres, redis) = (Postgres::new(), Redis::new());
    let probe = Probe::start(&postgres, &redis, Keys::default());
    let receive = |redeliver_after_ms: u32| probe.ok(json!({ "receive": ["jobs", 0, redeliver_after_ms] }));
    let acknowledge = |id: &Value| probe.ok(json!({ "acknowledge": ["jobs", id] }));

    let ids = [[1, 255], [2, 255]].map(|payload| probe.ok(json!({ "send": ["jobs", payload] })));
    assert_eq!(receive(u32::MAX), json!({ "id": ids[0], "payload": [1, 255] }));
    assert_eq!(acknowledge(&ids[1]), false, "it has not been delivered");
    assert_eq!(receive(u32::MAX)["id"], ids[1]);
    assert_eq!(receive(u32::MAX), Value::Null);
    assert_eq!([acknowledge(&ids[0]), acknowledge(&ids[0])], [true, false]);
    assert_eq!(receive(0), json!({ "id": ids[1], "payload": [2, 255] }));
    assert_eq!(acknowledge(&ids[1]), true);
    assert_eq!((receive(0), redis.cli(&["xlen", "jobs"])), (Value::Null, "0".to_owned()));

    assert_eq!(probe.ok(json!({ "receive": ["jobs", 1, 0] })), Value::Null);
    let waiting = probe.begin(json!({ "receive": ["jobs", 25_000, 0] }));
    eventually("the wait", || redis.cli(&["info", "clients"]).contains("blocked_clients:1").then_some(()));
    redis.cli(&["xadd", "jobs", "*", "from", "elsewhere", "payload", "hi"]);
    assert_eq!(waiting.wait().json()[0]["Ok"]["payload"], json!(b"hi"));
}

#[test]
fn a_user_who_may_not_ping_can_start_and_one_who_may_not_begin_a_transaction_runs_none_of_it() {
    let (postgres, redis) = (Postgres::new(), Redis::new());
    redis.cli(&["acl", "setuser", "default", "-ping", "-multi"]);
    let probe = Probe::start(&postgres, &redis, Keys::default());
    crate::app::wait_readiness(&probe, 200);
    assert_contains(probe.error("Server", json!({ "transaction": [request("INCR n")] })).to_string(), &["NOPERM"]);
    redis.cli(&["acl", "setuser", "default", "+multi", "-exec"]);
    probe.error("Server", json!({ "transaction": [request("INCR n")] }));
    assert_eq!(probe.ok(json!({ "increment": ["n", 1] })), 1);
}

#[test]
fn a_queue_of_format_1_opens_whole() {
    let (postgres, redis) = (Postgres::new(), Redis::new());
    for line in [
        "XADD jobs 1-1 payload delivered",
        "XADD jobs 1-2 payload waiting",
        "XGROUP CREATE jobs cotillion 0",
        "XREADGROUP GROUP cotillion cotillion COUNT 1 STREAMS jobs >",
    ] {
        redis.cli(&Vec::from_iter(line.split(' ')));
    }
    let probe = Probe::start(&postgres, &redis, Keys::default());
    for (redeliver_after_ms, id, payload) in [(u32::MAX, "1-2", "waiting"), (0, "1-1", "delivered")] {
        let message = probe.ok(json!({ "receive": ["jobs", 0, redeliver_after_ms] }));
        assert_eq!(message, json!({ "id": id, "payload": payload.as_bytes() }));
        assert_eq!(probe.ok(json!({ "acknowledge": ["jobs", id] })), true);
    }
}
