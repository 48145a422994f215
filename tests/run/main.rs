//! Ordered start, reverse stop and aborts, on the real binary with real guests.

mod aborts;
mod scenarios;
mod signals;

use cotillion_test_support::{Event, Host};

/// Asserts the start, stop and failure events so far, in the notation of host/lifecycle/tests/rules/notation.rs.
#[track_caller]
fn assert_events(host: &Host, expected: &str) {
    let expand = |token: &str| match token.split_once('(') {
        Some(("up", name)) => format!("start.init({name} start.ok({name}"),
        Some(("down", name)) => format!("stop.init({name} stop.ok({name}"),
        _ => token.to_owned(),
    };
    let actual: Vec<_> = host.events().iter().filter_map(token).collect();
    assert_eq!(actual.join(" "), expected.split_whitespace().map(expand).collect::<Vec<_>>().join(" "));
}

fn token(event: &Event) -> Option<String> {
    let (kind, name) = (event["event"].as_str()?, event["name"].as_str()?);
    if kind == "component_failed" {
        return Some(format!("failed({name})"));
    }
    let [whose, operation @ ("start" | "stop"), step] = kind.split('_').collect::<Vec<_>>()[..] else { return None };
    let short =
        [("initiated", "init"), ("succeeded", "ok"), ("failed", "fail"), ("skipped", "skip"), ("aborted", "abort")];
    let (_, step) = short.iter().find(|(long, _)| *long == step)?;
    Some(match (whose, event["reason"].as_str()) {
        ("system", _) => format!("{}.{step}", operation.to_uppercase()),
        (_, Some(reason)) => format!("{operation}.{step}({name},{reason})"),
        (_, None) => format!("{operation}.{step}({name})"),
    })
}

/// A manifest of scripted components in this order. `keys` are lines such as `E.config.start = "trap"`.
///
/// Each may use gates, which makes it invisible to the others.
fn system(order: &str, system_keys: &str, keys: &str) -> String {
    let names = order.chars().filter(char::is_ascii_uppercase);
    let common: String =
        names.map(|x| format!("{x}.wasm = 'scripted.wasm'\n{x}.allow.read.'/gates' = 'gates'\n")).collect();
    let order: String =
        order.chars().map(|c| if c.is_ascii_uppercase() { format!("'{c}'") } else { c.into() }).collect();
    format!("[system]\norder = {order}\n{system_keys}\n[components]\n{common}{keys}")
}
