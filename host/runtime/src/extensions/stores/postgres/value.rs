//! Values to and from the forms in which the server takes and gives them.
//!
//! All but bytes cross as text. The server then infers each parameter's type, and every type,
//! an extension's too, has a form that can be read.

use bytes::BytesMut;
use postgres_protocol::{IsNull, Oid};
use tokio_postgres::types::{Kind, Type};

use super::array;
use super::sql::Value;

/// The type that it would have as a literal, or 0 for a null.
pub fn own_type(value: &Value) -> Oid {
    let ty = match value {
        Value::Null => return 0,
        Value::Boolean(_) => Type::BOOL,
        Value::Integer(integer) if i32::try_from(*integer).is_ok() => Type::INT4,
        Value::Integer(_) => Type::INT8,
        Value::Float(_) => Type::FLOAT8,
        Value::Decimal(_) => Type::NUMERIC,
        Value::Bytes(_) => Type::BYTEA,
        Value::Timestamp(_) => Type::TIMESTAMPTZ,
        Value::Text(_) | Value::Json(_) | Value::Array(_) => Type::TEXT,
    };
    ty.oid()
}

/// Whether a parameter of type `ty` holds all of such a value, whatever it is then cast to.
pub fn is_kept_whole(value: &Value, ty: Oid) -> bool {
    let whole: &[Type] = match value {
        Value::Null | Value::Bytes(_) => return true,
        Value::Boolean(_) => &[Type::BOOL],
        Value::Integer(_) => &[Type::INT2, Type::INT4, Type::INT8, Type::NUMERIC],
        Value::Float(_) => &[Type::FLOAT8, Type::NUMERIC],
        Value::Decimal(_) => &[Type::NUMERIC],
        Value::Text(_) | Value::Json(_) | Value::Array(_) => &[Type::TEXT, Type::VARCHAR],
        Value::Timestamp(_) => &[],
    };
    whole.iter().any(|whole| whole.oid() == ty)
}

/// 1 for binary, 0 for text.
pub fn format(value: &Value) -> i16 {
    matches!(value, Value::Bytes(_)).into()
}

pub fn encode(value: &Value, out: &mut BytesMut) -> IsNull {
    let mut put = |text: &str| out.extend_from_slice(text.as_bytes());
    match value {
        Value::Null => return IsNull::Yes,
        Value::Boolean(boolean) => put(if *boolean { "true" } else { "false" }),
        Value::Integer(integer) => put(&integer.to_string()),
        Value::Float(float) => put(&float.to_string()),
        Value::Decimal(text) | Value::Text(text) | Value::Json(text) | Value::Timestamp(text) => put(text),
        Value::Array(elements) => put(&array::encode(elements)),
        Value::Bytes(bytes) => out.extend_from_slice(bytes),
    }
    IsNull::No
}

/// Which case of [`Value`] a column gives.
#[derive(Clone, Copy)]
pub enum ColumnType {
    Boolean,
    Integer,
    Float,
    Decimal,
    Bytes,
    Json,
    Timestamp,
    Array,
    Text,
}

impl ColumnType {
    /// The type's name, and how its values are read.
    pub fn of(oid: Oid) -> (String, Self) {
        let Some(known) = Type::from_oid(oid) else { return (oid.to_string(), Self::Text) };
        let column_type = match known {
            Type::BOOL => Self::Boolean,
            Type::INT2 | Type::INT4 | Type::INT8 | Type::OID => Self::Integer,
            Type::FLOAT4 | Type::FLOAT8 => Self::Float,
            Type::NUMERIC => Self::Decimal,
            Type::BYTEA => Self::Bytes,
            Type::JSON | Type::JSONB => Self::Json,
            Type::TIMESTAMP | Type::TIMESTAMPTZ => Self::Timestamp,
            // Boxes alone are separated by semicolons.
            Type::BOX_ARRAY => Self::Text,
            _ if matches!(known.kind(), Kind::Array(_)) => Self::Array,
            _ => Self::Text,
        };
        (known.name().to_owned(), column_type)
    }

    /// What does not fit the column's case, such as the timestamp `infinity` or a matrix, stays text.
    pub fn decode(self, raw: &[u8]) -> Value {
        let Ok(text) = str::from_utf8(raw) else { return Value::Bytes(raw.to_vec()) };
        let typed = match self {
            Self::Boolean => Some(Value::Boolean(text == "t")),
            Self::Integer => text.parse().ok().map(Value::Integer),
            Self::Float => text.parse().ok().map(Value::Float),
            Self::Decimal => Some(Value::Decimal(text.to_owned())),
            Self::Bytes => text.strip_prefix("\\x").and_then(|digits| hex::decode(digits).ok()).map(Value::Bytes),
            Self::Json => Some(Value::Json(text.to_owned())),
            Self::Timestamp => rfc_3339(text).map(Value::Timestamp),
            Self::Array => array::decode(text).map(Value::Array),
            Self::Text => None,
        };
        typed.unwrap_or_else(|| Value::Text(text.to_owned()))
    }
}

/// `2026-01-02 03:04:05.6+01` becomes `2026-01-02T03:04:05.6+01:00`.
fn rfc_3339(text: &str) -> Option<String> {
    let (date, time) = text.split_once(' ').filter(|(date, time)| date.len() == 10 && !time.ends_with("BC"))?;
    let minutes = match time.split_once(['+', '-']).map(|(_, offset)| offset.len()) {
        Some(2) => ":00",
        None | Some(5) => "",
        // Local mean time, whose offset has seconds.
        Some(_) => return None,
    };
    Some([date, "T", time, minutes].concat())
}
