//! A project's test, which is the same in every language: it calls each export through the host.

use super::world::{Definition, Ty, World};
use super::{escape, try_join};

const HEAD: &str = r#"#!/usr/bin/env bash
# Builds app.wasm, and checks what its exports return. Values are in WAVE.
set -euo pipefail
cd "$(dirname "$0")"
host=${COTILLION_HOST:-cotillion-host}

# expect RESULT FUNCTION [ARGUMENT...]
expect() {
    local result
    result=$("$host" call app.wasm "${@:2}")
    [[ $result == "$1" ]] || { echo "FAILED: $2 returned $result, not $1" >&2; exit 1; }
    echo "ok: $2"
}

./build.sh
"$host" inspect app.wasm >/dev/null
"#;

pub fn script(world: &World<'_>) -> String {
    let mut script = HEAD.to_owned();
    for export in &world.exports {
        let interface = export.interface.as_ref().map(|it| format!("{}.", it.id)).unwrap_or_default();
        // The host calls these itself.
        let is_hosts = ["cotillion:lifecycle/", "wasi:"].iter().any(|it| interface.starts_with(it));
        for signature in export.functions.iter().filter(|_| !is_hosts) {
            let result = signature.result.as_ref().map_or(Some(String::new()), value);
            let arguments = signature.params.iter().map(|(_, ty)| value(ty));
            let words = [result, Some(format!("{interface}{}", signature.function.name))].into_iter().chain(arguments);
            if let Some(words) =
                words.map(|it| Some(format!(" '{}'", it?.replace('\'', r"'\''")))).collect::<Option<String>>()
            {
                script += &format!("expect{words}\n");
            }
        }
    }
    script
}

/// What a stub returns, as the host prints it.
fn value(ty: &Ty) -> Option<String> {
    let case = |name: &str, payload: &Option<Box<Ty>>| match payload {
        Some(it) => Some(format!("{name}({})", value(it)?)),
        None => Some(name.to_owned()),
    };
    let label = |name: &String| {
        let is_keyword = escape(name.clone(), "true false inf nan some none ok err") != *name;
        format!("{}{name}", if is_keyword { "%" } else { "" })
    };
    Some(match ty {
        Ty::Bool => "false".to_owned(),
        Ty::Number(_) => "0".to_owned(),
        Ty::Char => r"'\u{0}'".to_owned(),
        Ty::String => r#""""#.to_owned(),
        Ty::List(item) => value(item).map(|_| "[]".to_owned())?,
        Ty::Option(item) => value(item).map(|_| "none".to_owned())?,
        Ty::Result(ok, _) => case("ok", ok)?,
        Ty::Tuple(items) => format!("({})", try_join(items, value)?),
        Ty::Named(.., Definition::Record(fields)) => {
            let shown = fields.iter().filter(|(_, it)| !matches!(it, Ty::Option(_)));
            let fields = try_join(shown, |(name, it)| Some(format!("{name}: {}", value(it)?)))?;
            format!("{{{}}}", if fields.is_empty() { ":" } else { &fields })
        }
        Ty::Named(.., Definition::Variant(_, name, payload)) => case(&label(name), payload)?,
        Ty::Named(.., Definition::Enum(name)) => label(name),
        Ty::Named(.., Definition::Flags) => "{}".to_owned(),
        Ty::Named(.., Definition::Resource { .. }) => return None,
    })
}
