//! A short way to write systems and their events.
//!
//! A letter stands for a component, and `[P,[E,S],H]` for an order, as in a manifest.
//!
//! | Token | Event |
//! |---|---|
//! | `START.init`, `.ok`, `.fail`, and `STOP.…` | Of the system |
//! | `start.init(X)`, `.ok`, `.fail`, `.skip(X,reason)`, `.abort(X,reason)`, and `stop.…` | Of a component |
//! | `failed(X)`, `restarted(X)`, `reloaded(X)`, `reload.fail(X)` | After the start |
//! | `up(X)`, `down(X)` | Initiated and then succeeded |
//! | `BOOT(A,B)`, `HALT(B,A)` | A whole clean start, and a whole clean stop |

use cotillion_lifecycle::{Error, Event, EventKind, Step};
use serde_json::Value;

const NAMES: [(&str, &str); 6] = [
    ("P", "postgres"),
    ("E", "emailListener"),
    ("H", "httpServer"),
    ("S", "smsListener"),
    ("M", "migrate"),
    ("U", "pushListener"),
];

pub fn name(letter: &str) -> &str {
    NAMES.iter().find(|(known, _)| *known == letter).map_or(letter, |(_, name)| name)
}

pub fn letter(name: &str) -> &str {
    NAMES.iter().find(|(_, known)| *known == name).map_or(name, |(letter, _)| letter)
}

/// The steps of an order, with `component` making each letter's.
pub fn steps(order: &str, mut component: impl FnMut(&str) -> Step) -> Step {
    fn step(node: &Value, parallel: bool, component: &mut impl FnMut(&str) -> Step) -> Step {
        let Some(nodes) = node.as_array() else { return component(node.as_str().unwrap()) };
        let steps = nodes.iter().map(|node| step(node, !parallel, component));
        if parallel { Step::parallel(steps) } else { Step::sequence(steps) }
    }
    let quoted = order.chars().map(|c| if c.is_alphabetic() { format!("\"{c}\"") } else { c.to_string() });
    step(&serde_json::from_str(&quoted.collect::<String>()).unwrap(), false, &mut component)
}

/// None for the events of health and drain.
pub fn token(event: &Event) -> Option<String> {
    use EventKind::*;
    let x = letter(&event.name);
    Some(match &event.kind {
        SystemStartInitiated => "START.init".into(),
        SystemStartSucceeded { .. } => "START.ok".into(),
        SystemStartFailed { .. } => "START.fail".into(),
        SystemStopInitiated => "STOP.init".into(),
        SystemStopSucceeded { .. } => "STOP.ok".into(),
        SystemStopFailed { .. } => "STOP.fail".into(),
        ComponentStartInitiated => format!("start.init({x})"),
        ComponentStartSucceeded { .. } => format!("start.ok({x})"),
        ComponentStartFailed { .. } => format!("start.fail({x})"),
        ComponentStartSkipped { reason } => format!("start.skip({x},{})", reason.as_str()),
        ComponentStartAborted { reason, .. } => format!("start.abort({x},{})", reason.as_str()),
        ComponentStopInitiated => format!("stop.init({x})"),
        ComponentStopSucceeded { .. } => format!("stop.ok({x})"),
        ComponentStopFailed { .. } => format!("stop.fail({x})"),
        ComponentStopSkipped { reason } => format!("stop.skip({x},{})", reason.as_str()),
        ComponentFailed { .. } => format!("failed({x})"),
        ComponentRestarted { .. } => format!("restarted({x})"),
        ComponentReloaded { .. } => format!("reloaded({x})"),
        ComponentReloadFailed { .. } => format!("reload.fail({x})"),
        _ => return None,
    })
}

pub fn error(event: &Event) -> Option<&Error> {
    use EventKind::*;
    match &event.kind {
        SystemStartFailed { error, .. }
        | SystemStopFailed { error, .. }
        | ComponentStartFailed { error, .. }
        | ComponentStopFailed { error, .. }
        | ComponentFailed { error }
        | ComponentReloadFailed { error, .. } => Some(error),
        _ => None,
    }
}

/// One token for each event.
pub fn expand(tokens: &str) -> String {
    let one = |token: &str| {
        let (head, letters) = token.trim_end_matches(')').split_once('(').unwrap_or_default();
        let each =
            |verb| letters.split(',').map(|x| format!("{verb}.init({x}) {verb}.ok({x})")).collect::<Vec<_>>().join(" ");
        match head {
            "up" => each("start"),
            "down" => each("stop"),
            "BOOT" => format!("START.init {} START.ok", each("start")),
            "HALT" => format!("STOP.init {} STOP.ok", each("stop")),
            _ => token.to_owned(),
        }
    };
    tokens.split_whitespace().map(one).collect::<Vec<_>>().join(" ")
}
