//! `system.order`, which names every component once (rule 1).

use indexmap::IndexMap;
use toml::de::DeValue;

use super::Node;
use crate::diagnostic::nearest;
use crate::{Diagnostic, Order};

const MAX_DEPTH: usize = 32;

/// The declared components, and whether each has had its place.
type Placed<'a> = IndexMap<&'a str, bool>;

pub(super) fn read(node: &Node<'_>, declared: &[Node<'_>]) -> Order {
    let as_declared = || Order::Sequence(declared.iter().map(|it| Order::Component(it.key().to_owned())).collect());
    match node.value() {
        None => return as_declared(),
        Some(DeValue::Array(_)) => {}
        Some(_) => {
            node.cx.report(node.expected(r#"an array, such as ["db", ["mail", "sms"], "api"]"#));
            return as_declared();
        }
    }
    let mut placed: Placed<'_> = declared.iter().map(|it| (it.key(), false)).collect();
    let mut is_sound = true;
    let order = group(node, 0, &mut placed, &mut is_sound);
    // A misspelt name leaves its component out too, and one error is enough for that.
    let left_out = declared.iter().filter(|it| is_sound && !placed[it.key()]);
    for table in left_out.take_while(|_| !node.cx.is_full()) {
        let error = node.key_error(format!("`order` leaves out the component `{}`", table.key()));
        node.cx.report(error.help("add it where it should start, or remove its table"));
    }
    order
}

fn group(node: &Node<'_>, depth: usize, placed: &mut Placed<'_>, is_sound: &mut bool) -> Order {
    let mut steps = Vec::new();
    for item in node.items() {
        let step = match item.value() {
            Some(DeValue::String(_)) => place(&item, placed),
            Some(DeValue::Array(_)) if depth + 1 < MAX_DEPTH => Ok(group(&item, depth + 1, placed, is_sound)),
            Some(DeValue::Array(_)) => Err(item.error(format!("`order` may be at most {MAX_DEPTH} arrays deep"))),
            _ => Err(item.expected("names of components, and arrays of them")),
        };
        *is_sound &= step.is_ok();
        steps.extend(node.cx.keep(step));
    }
    if depth.is_multiple_of(2) { Order::Sequence(steps) } else { Order::Parallel(steps) }
}

fn place(item: &Node<'_>, placed: &mut Placed<'_>) -> Result<Order, Diagnostic> {
    let name = item.text()?;
    match placed.get_mut(name.as_str()) {
        Some(true) => {
            Err(item.error(format!("`order` names `{name}` twice")).help("a component starts once: remove one"))
        }
        Some(has_place) => {
            *has_place = true;
            Ok(Order::Component(name))
        }
        None => Err(no_such_component(item, &name, placed.keys().copied())),
    }
}

pub(super) fn no_such_component<'a>(
    node: &Node<'_>,
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Diagnostic {
    let error = node.error(format!("there is no component named `{name}`"));
    match nearest(name, known) {
        Some(near) => error.help(format!("the nearest name is `{near}`")),
        None => error.help(format!("add a `[components.{name}]` table")),
    }
}
