//! Worked cases of rules 1 to 26, each with its exact events. The orders are those of Cotillion 0.2.0.

/// `name: order, settings, script`. The script's lines are those of [`play`].
macro_rules! scenarios {
    ($($name:ident: $order:expr, $settings:expr, $script:expr;)+) => {$(
        #[tokio::test(start_paused = true)]
        async fn $name() {
            super::play($order, $settings, $script).await;
        }
    )+};
}

mod differences;
mod failures;
mod groups;
mod interruptions;
mod sequences;
mod timeouts;

use cotillion_lifecycle::{Components, Error};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};

use crate::notation::{letter, token};
use crate::rig::{Rig, pass, settle};

const G1: &str = "[P,[E,S],H]";
const G2: &str = "[P,[[M,E],S],H]";

type Asked = Shared<BoxFuture<'static, Result<Option<Components>, Error>>>;

/// Runs steps that are separated by `;`, and lets the system settle after each.
///
/// | Step | Does |
/// |---|---|
/// | `start`, `stop`, `restart`, `exit` | Asks for the operation |
/// | `on TOKEN stop`, `on TOKEN restart` | Asks for it from a listener |
/// | `release X`, `reject X`, `yield X` | X's gated call succeeds, fails, or gives up on its abort signal |
/// | `report X`, `report-first X` | X's latest or first instance calls `fail` |
/// | `pass MS`, `forget` | Time passes; the events and calls so far are forgotten |
///
/// | Assertion | On |
/// |---|---|
/// | `=> TOKENS`, `calls LIST` | The events or calls since the last such step |
/// | `executing X,Y` | Whose start or stop is under way |
/// | `gives A \| B` | The result of each operation so far: `ok`, `pending` or `KIND: MESSAGE` |
/// | `TOKEN has ERROR`, `signal X ERROR` | An event's error; an abort signal's, or `unfired` |
/// | `sees X LIST`, `map LIST`, `same-map BOOL` | Visibility; the first start's result; it and the last's |
/// | `system NAME` | The name in every event of the system |
async fn play(order: &str, settings: &str, script: &str) {
    let rig = Rig::new(order, settings);
    let system = &rig.system;
    let mut asked: Vec<Asked> = Vec::new();
    let letters = |names: Vec<String>| names.iter().map(|name| letter(name)).collect::<Vec<_>>().join(",");
    let map = |asked: &Asked| asked.clone().now_or_never().unwrap().unwrap().unwrap();

    for step in script.split(';').map(|step| step.split_whitespace().collect::<Vec<_>>()) {
        match step[..] {
            ["start"] => asked.push(system.start().map(|result| result.map(Some)).boxed().shared()),
            ["restart"] => asked.push(system.restart().map(|result| result.map(Some)).boxed().shared()),
            ["stop"] => asked.push(system.stop().map(|result| result.map(|()| None)).boxed().shared()),
            ["exit"] => asked.push(system.exit("test").map(|result| result.map(|()| None)).boxed().shared()),
            ["on", wanted, operation] => {
                let (own, wanted, restart) = (system.clone(), wanted.to_owned(), operation == "restart");
                system.listen(move |event| match token(event) {
                    Some(token) if token == wanted && restart => drop(own.restart()),
                    Some(token) if token == wanted => drop(own.stop()),
                    _ => {}
                });
            }
            ["release", who] => rig.release(who).await,
            ["reject", who] => rig.finish(who, Err(format!("{who} broke").into())).await,
            ["yield", who] => rig.finish(who, Err(rig.context(who).abort_signal().reason().unwrap().into())).await,
            ["report", who] => rig.context(who).fail(format!("{who} reported")),
            ["report-first", who] => rig.contexts(who)[0].fail(format!("{who} reported")),
            ["pass", count] => pass(count.parse().unwrap()).await,
            ["forget"] => rig.forget(),

            ["=>", ref tokens @ ..] => rig.expect(&tokens.join(" ")),
            ["calls", ref calls @ ..] => assert_eq!(rig.calls(), calls.join(" ")),
            ["executing", who] => assert_eq!(rig.executing(), who),
            ["gives", ref results @ ..] => {
                let result = |asked: &Asked| match asked.clone().now_or_never() {
                    None => "pending".to_owned(),
                    Some(result) => result.map_or_else(|error| describe(&error), |_| "ok".to_owned()),
                };
                assert_eq!(asked.iter().map(result).collect::<Vec<_>>().join(" | "), results.join(" "));
            }
            [event, "has", ref error @ ..] => assert_eq!(describe(&rig.error_of(event)), error.join(" ")),
            ["signal", who, ref error @ ..] => {
                let reason = rig.context(who).abort_signal().reason();
                assert_eq!(reason.as_ref().map_or("unfired".to_owned(), describe), error.join(" "));
            }
            ["sees", who, seen] => assert_eq!(letters(rig.context(who).names()), seen),
            ["map", ref names @ ..] => assert_eq!(letters(map(&asked[0]).names()), names.concat()),
            ["same-map", same] => {
                let [first, last] =
                    [&asked[0], asked.last().unwrap()].map(|asked| map(asked).get::<String>("postgres").unwrap());
                assert_eq!(std::sync::Arc::ptr_eq(&first, &last).to_string(), same);
            }
            ["system", name] => {
                let history = rig.history();
                let own = history.iter().filter(|event| token(event).is_none_or(|token| token.starts_with("ST")));
                assert_eq!(own.map(|event| &event.name).collect::<Vec<_>>(), [name; 6]);
            }
            _ => panic!("{step:?} is not a step"),
        }
        settle().await;
    }
}

fn describe(error: &Error) -> String {
    let parts: String = error.errors().iter().map(|part| format!(" [{}]", describe(part))).collect();
    format!("{:?}: {error}{parts}", error.kind())
}
