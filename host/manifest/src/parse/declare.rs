//! The macros that declare the manifest's tables and enums.

/// Declares a table: its struct, its defaults, its parser, its part of the schema and its comparison in a reload.
///
/// ```text
/// /// The first paragraph is also the key's description in the schema.
/// [FLAG] field_name: TYPE = DEFAULT => READER;
/// ```
///
/// The key is the field's name with `-` for `_`. Each `FLAG` is a flag of `Key`, such as `required`. With no `DEFAULT` or
/// `READER`, the type's own `Default` and `Value` apply. After the struct, `or TYPE` accepts a scalar in place of the
/// table, and `then FUNCTION` applies the rules between its keys.
macro_rules! table {
    (
        $(#[$meta:meta])*
        pub struct $table:ident {$(
            $(#[doc = $doc:literal])+
            $([$flag:ident])* $field:ident: $type:ty $(= $default:expr)? $(=> $read:expr)?;
        )+}
        $(or $scalar:ident)? $(then $finish:path)?
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq)]
        #[non_exhaustive]
        pub struct $table {$(
            $(#[doc = $doc])+
            pub $field: $type,
        )+}

        const _: () = {
            use $crate::parse::{Node, Value, declare::first};
            use $crate::{diagnostic::Result, shape::{Key, Shape}};

            /// The key of each field.
            struct Keys { $($field: Key),+ }
            const KEY: Keys = Keys {$($field: Key {
                $($flag: true,)*
                ..Key::new(const_format::str_replace!(stringify!($field), "_", "-"), <$type>::SHAPE, &[$($doc),+])
            }),+};
            const KEYS: &[Key] = &[$(KEY.$field),+];

            impl Default for $table {
                fn default() -> Self {
                    Self { $($field: first!($($default,)? Default::default())),+ }
                }
            }

            impl Value for $table {
                const SHAPE: Shape = first!($(Shape::TableOr(KEYS, &$scalar::SHAPE),)? Shape::Table(KEYS));

                fn read(node: &Node<'_>) -> Result<Self> {
                    let mut table = Self::default();
                    $(node.read_into(&mut table.$field, KEY.$field, first!($($read,)? <$type>::read))?;)+
                    $($finish(&mut table, node)?;)?
                    Ok(table)
                }

                fn fixed_changes(&self, new: &Self) -> Vec<String> {
                    [$($crate::parse::value::fixed_changes(KEY.$field, &self.$field, &new.$field)),+].concat()
                }
            }
        };
    };
}

/// Declares an enum that is written as one of a few words. The first is the default.
///
/// The enum is exhaustive, so that a new word does not compile until the runtime handles it.
macro_rules! choice {
    ($(#[$meta:meta])* pub enum $choice:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub enum $choice {
            #[default]
            $($(#[$doc])* $variant,)+
        }

        impl $crate::parse::Value for $choice {
            const SHAPE: $crate::shape::Shape = $crate::shape::Shape::Choice(&[$($word),+]);

            fn read(node: &$crate::parse::Node<'_>) -> $crate::diagnostic::Result<Self> {
                node.choice(&[$(($word, Self::$variant)),+])
            }
        }
    };
}

/// Expands to its first argument, so that an optional part of a macro can have a fallback.
macro_rules! first {
    ($first:expr $(, $fallback:expr)?) => {
        $first
    };
}

pub(crate) use {choice, first, table};
