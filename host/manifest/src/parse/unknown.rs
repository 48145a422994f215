//! The first pass: every key is known, and every table and array is where one belongs.

use toml::de::DeValue;

use super::Node;
use crate::diagnostic::{Diagnostic, nearest};
use crate::shape::{Key, Shape};

pub fn check(root: &Node<'_>, shape: Shape) {
    for entry in root.entries() {
        match shape.child(entry.key) {
            Some(inner) => walk(&entry, inner, (shape, entry.key)),
            None => root.cx.report(unknown(&entry, shape.keys(), (shape, ""))),
        }
    }
}

/// The whole file's shape, and the key at its top that is being walked.
type Root<'a> = (Shape, &'a str);

fn walk(node: &Node<'_>, shape: Shape, root: Root<'_>) {
    match (shape, node.value()) {
        (Shape::List(inner), Some(DeValue::Array(_))) => node.items().for_each(|item| walk(&item, *inner, root)),
        (Shape::List(_), _) => node.cx.report(node.expected("an array").help("put it in brackets: `[…]`")),
        (Shape::Map(_) | Shape::Table(_) | Shape::TableOr(..) | Shape::Secret, Some(DeValue::Table(_))) => {
            for entry in node.entries() {
                match shape.child(entry.key) {
                    Some(inner) => walk(&entry, inner, root),
                    None if matches!(shape, Shape::Secret) => node.cx.report(nested_value(node, &entry)),
                    None => node.cx.report(unknown(&entry, shape.keys(), root)),
                }
            }
        }
        (Shape::Map(_) | Shape::Table(_), _) => {
            let help = match (node.key, shape.keys()) {
                (key @ ("components" | "listeners" | "plugins"), _) => format!("write a `[{key}.NAME]` table for each"),
                (key @ ("read" | "write"), _) => format!(r#"write `allow.{key} = {{ "/guest/path" = "host/path" }}`"#),
                (key, []) => format!(r#"write `{key} = {{ name = "value" }}`"#),
                (key, [first, ..]) => format!("write `{key} = {{ {} = … }}`", first.name),
            };
            node.cx.report(node.expected("a table").help(help));
        }
        _ => {}
    }
}

fn nested_value(value: &Node<'_>, entry: &Node<'_>) -> Diagnostic {
    let (outer, inner) = (value.key, entry.key);
    entry
        .key_error(format!("unknown key `{inner}`"))
        .help("a value is a scalar, or `{ file = \"path\" }`")
        .help(format!("for a name with a dot in it, use quotes: `\"{outer}.{inner}\" = …`"))
}

fn unknown(entry: &Node<'_>, known: &[Key], (root, top): Root<'_>) -> Diagnostic {
    let error = entry.key_error(format!("unknown key `{}`", entry.key));
    let mut homes = Vec::new();
    find_homes(entry.key, root, "", &mut homes);
    // Sets and components have most of their keys in common.
    homes.retain(|home| !home.starts_with(if top == "plugins" { "`[components" } else { "`[plugins" }));
    let near = nearest(entry.key, known.iter().map(|key| key.name)).unwrap_or_default();
    let error = error.help(format!("the nearest known key here is `{near}`"));
    if homes.is_empty() {
        return error;
    }
    error.help(format!("`{}` belongs in {}", entry.key, homes.join(" or ")))
}

/// The tables that do have a key of this name.
fn find_homes(name: &str, shape: Shape, path: &str, homes: &mut Vec<String>) {
    match shape {
        Shape::Map(inner) => find_homes(name, *inner, &format!("{path}.NAME"), homes),
        Shape::Table(keys) => {
            for key in keys {
                if key.name == name && !path.is_empty() {
                    homes.push(format!("`[{}]`", path.trim_start_matches('.')));
                }
                find_homes(name, key.shape, &format!("{path}.{}", key.name), homes);
            }
        }
        _ => {}
    }
}
