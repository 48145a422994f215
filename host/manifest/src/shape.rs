//! A description of the keys, which the JSON Schema, the check for unknown keys and the masking of secrets all follow.

#[derive(Clone, Copy)]
pub struct Key {
    pub name: &'static str,
    pub shape: Shape,
    /// The lines of its doc comment.
    pub doc: &'static [&'static str],
    /// The table means nothing without this key.
    pub required: bool,
    /// A reload can change this key and everything under it. A change to any other key needs a new process.
    pub reloadable: bool,
    /// A table that is [`joined`] from others leaves this key out.
    pub alone: bool,
}

#[derive(Clone, Copy)]
pub enum Shape {
    Text,
    Flag,
    Count,
    Duration,
    Size,
    Choice(&'static [&'static str]),
    /// A scalar, which is never shown, or `{ file = … }`.
    Secret,
    Order,
    List(&'static Shape),
    /// A table whose keys the user chooses.
    Map(&'static Shape),
    Table(&'static [Key]),
    /// A table, or a scalar that is short for one.
    TableOr(&'static [Key], &'static Shape),
}

const FILE: Key = Key::new("file", Shape::Text, &["A file whose text, less one final newline, is the value."]);

impl Key {
    pub const fn new(name: &'static str, shape: Shape, doc: &'static [&'static str]) -> Self {
        Self { name, shape, doc, required: false, reloadable: false, alone: false }
    }
}

impl Shape {
    /// The keys that a table of this shape may have.
    pub const fn keys(self) -> &'static [Key] {
        match self {
            Self::Table(keys) | Self::TableOr(keys, _) => keys,
            Self::Secret => &[Key { required: true, ..FILE }],
            _ => &[],
        }
    }

    /// The shape of the entry `name`, if a table of this shape may have one.
    pub fn child(self, name: &str) -> Option<Self> {
        match self {
            Self::Map(inner) => Some(*inner),
            _ => self.keys().iter().find(|key| key.name == name).map(|key| key.shape),
        }
    }
}

/// The keys of several tables as one, and how many of the array those are.
pub const fn joined(tables: &[&[Key]]) -> ([Key; 32], usize) {
    let (mut keys, mut count, mut table) = ([FILE; 32], 0, 0);
    while table < tables.len() {
        let mut index = 0;
        while index < tables[table].len() {
            keys[count] = tables[table][index];
            count += !keys[count].alone as usize;
            index += 1;
        }
        table += 1;
    }
    (keys, count)
}
