//! Stubs in JavaScript and TypeScript. They take their types from those that jco writes.

use heck::ToLowerCamelCase;

use super::world::{Definition, Signature, Ty, World};
use super::{comment, escape, join, try_join};

const KEYWORDS: &str = "arguments await break case catch class const continue debugger default delete do else enum eval \
    export extends false finally for function if implements import in instanceof interface let new null package private \
    protected public return static super switch this throw true try typeof undefined var void while with yield";

pub fn stubs(world: &World<'_>, is_typescript: bool) -> String {
    let declare = |name: &str, ty: String, value: String| {
        let (name, own) = (name.to_lower_camel_case(), ident(name));
        let (export, renamed) =
            if own == name { ("export ", String::new()) } else { ("", format!("export {{ {own} as {name} }};\n")) };
        match is_typescript {
            true => format!("{export}const {own}: {ty} = {value};\n{renamed}"),
            false => format!("/** @type {{{ty}}} */\n{export}const {own} = {value};\n{renamed}"),
        }
    };
    let own_type = |name: &str| {
        format!("typeof import(\"{}-full\").{}", world.id.replace("/app", "/cotillion"), name.to_lower_camel_case())
    };
    let blocks = world.exports.iter().flat_map(|export| match &export.interface {
        Some(interface) => {
            let method = |it: &Signature<'_>| {
                let (name, body) = (it.function.name.to_lower_camel_case(), body(it, "  "));
                format!("{}  {name}({}) {body},\n", comment(it.function, "  //"), params(it))
            };
            let methods = export.functions.iter().map(method).collect::<Vec<_>>().join("\n");
            let ty = if interface.package.is_some() {
                format!("typeof import(\"{}\")", interface.id)
            } else {
                own_type(&interface.name)
            };
            vec![declare(&interface.name, ty, format!("{{\n{methods}}}"))]
        }
        None => Vec::from_iter(export.functions.iter().map(|it| {
            let value = format!("({}) => {}", params(it), body(it, ""));
            comment(it.function, "//") + &declare(&it.function.name, own_type(&it.function.name), value)
        })),
    });
    blocks.collect::<Vec<_>>().join("\n")
}

fn ident(name: &str) -> String {
    escape(name.to_lower_camel_case(), KEYWORDS)
}

fn params(signature: &Signature<'_>) -> String {
    join(&signature.params, |(name, _)| ident(name))
}

fn body(Signature { result, .. }: &Signature<'_>, indent: &str) -> String {
    // An export returns the value of its result, and throws the error.
    let result = if let Some(Ty::Result(ok, _)) = result { ok.as_deref() } else { result.as_ref() };
    let statement =
        |ty| value(ty).map_or(r#"throw new Error("not implemented")"#.to_owned(), |it| format!("return {it}"));
    result.map_or("{}".to_owned(), |ty| format!("{{\n{indent}  {};\n{indent}}}", statement(ty)))
}

/// An option of an option has tags, since `undefined` could mean either.
fn is_bare(ty: &Ty) -> bool {
    matches!(ty, Ty::Option(item) if !is_bare(item))
}

fn value(ty: &Ty) -> Option<String> {
    Some(match ty {
        Ty::Bool => "false".to_owned(),
        Ty::Number("u64" | "s64") => "0n".to_owned(),
        Ty::Number(_) => "0".to_owned(),
        Ty::Char => r#""\0""#.to_owned(),
        Ty::String => r#""""#.to_owned(),
        Ty::List(item) if let Ty::Number(name) = **item => {
            let (kind, bits) = name.split_at(1);
            let big = if bits == "64" && kind != "f" { "Big" } else { "" };
            let kind = if kind == "f" {
                "Float"
            } else if kind == "u" {
                "Uint"
            } else {
                "Int"
            };
            format!("new {big}{kind}{bits}Array()")
        }
        Ty::List(_) => "[]".to_owned(),
        Ty::Option(_) => if is_bare(ty) { "undefined" } else { r#"{ tag: "none" }"# }.to_owned(),
        Ty::Result(Some(ok), _) => format!(r#"{{ tag: "ok", val: {} }}"#, value(ok)?),
        Ty::Result(None, _) => r#"{ tag: "ok", val: undefined }"#.to_owned(),
        Ty::Tuple(items) => format!("[{}]", try_join(items, value)?),
        Ty::Named(.., Definition::Record(fields)) => {
            format!(
                "{{ {} }}",
                try_join(fields, |(name, it)| Some(format!("{}: {}", name.to_lower_camel_case(), value(it)?)))?
            )
        }
        Ty::Named(.., Definition::Variant(_, case, Some(it))) => format!(r#"{{ tag: "{case}", val: {} }}"#, value(it)?),
        Ty::Named(.., Definition::Variant(_, case, None)) => format!(r#"{{ tag: "{case}" }}"#),
        Ty::Named(.., Definition::Enum(case)) => format!("\"{case}\""),
        Ty::Named(.., Definition::Flags) => "{}".to_owned(),
        Ty::Named(.., Definition::Resource { .. }) => return None,
    })
}
