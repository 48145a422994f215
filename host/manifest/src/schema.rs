//! The JSON Schema of `system.toml`.

use serde_json::{Map, Value, json};

use crate::parse::Value as _;
use crate::settings::Document;
use crate::shape::{Key, Shape};

/// The JSON Schema of `system.toml`, for editors. It knows keys and types, but not the rules between them.
pub fn json_schema() -> Value {
    let mut schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "cotillion-host system.toml",
    });
    if let (Value::Object(schema), Value::Object(root)) = (&mut schema, of(Document::SHAPE)) {
        schema.extend(root);
    }
    schema["definitions"] = json!({
        "steps": {
            "type": "array",
            "items": { "anyOf": [{ "type": "string" }, of(Shape::Order)] },
        },
    });
    schema
}

fn of(shape: Shape) -> Value {
    let variable = json!({ "type": "string", "pattern": r"\$\{" });
    match shape {
        Shape::Text => json!({ "type": "string" }),
        Shape::Flag => json!({ "anyOf": [{ "type": "boolean" }, variable] }),
        Shape::Count => json!({ "anyOf": [{ "type": "integer", "minimum": 0 }, variable] }),
        Shape::Duration => json!({ "type": ["number", "string"], "minimum": 0, "examples": ["30s", 500] }),
        Shape::Size => json!({ "type": ["integer", "string"], "minimum": 0, "examples": ["64MiB"] }),
        Shape::Choice(words) => json!({ "anyOf": [{ "enum": words }, variable] }),
        Shape::Secret => json!({ "anyOf": [{ "type": ["string", "number", "boolean"] }, table(shape.keys())] }),
        Shape::TableOr(keys, scalar) => json!({ "anyOf": [of(*scalar), table(keys)] }),
        Shape::Order => json!({ "allOf": [{ "$ref": "#/definitions/steps" }] }),
        Shape::List(item) => json!({ "type": "array", "items": of(*item) }),
        Shape::Map(item) => json!({ "type": "object", "additionalProperties": of(*item) }),
        Shape::Table(keys) => table(keys),
    }
}

fn table(keys: &[Key]) -> Value {
    let describe = |key: &Key| {
        let mut schema = of(key.shape);
        let first_paragraph: String = key.doc.iter().copied().take_while(|line| !line.is_empty()).collect();
        schema["description"] = first_paragraph.trim().replace('`', "").into();
        (key.name.to_owned(), schema)
    };
    let properties: Map<_, _> = keys.iter().map(describe).collect();
    let required: Vec<_> = keys.iter().filter(|key| key.required).map(|key| key.name).collect();
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}
