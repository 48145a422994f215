use std::cell::RefCell;
use std::fmt::Debug;

use crate::Provider;
use crate::exports::test::wide::text;
use crate::exports::test::wide::values::{Colour, Few, Guest, Many, Mixed, Scalars, Track, Tree};

thread_local! {
    static SEEN: RefCell<String> = const { RefCell::new(String::new()) };
}

fn note<T: Debug>(value: T) -> T {
    SEEN.set(format!("{value:?}"));
    value
}

macro_rules! echoes {
    ($($name:ident: $type:ty,)*) => {
        $(fn $name(value: $type) -> $type {
            note(value)
        })*
    };
}

impl Guest for Provider {
    fn seen() -> String {
        SEEN.take()
    }

    echoes! {
        echo_scalars: Scalars,
        echo_mixed: Mixed,
        echo_marks: (Colour, Few, Many),
        echo_float: f64,
        echo_small: i8,
        echo_packed: (Vec<bool>, Vec<char>, Vec<f32>, Vec<(u8, u64)>),
        echo_tree: Tree,
        echo_forest: Vec<Tree>,
    }

    fn echo_spilled(a: Scalars, b: Mixed, c: String, d: Scalars) -> (Scalars, Mixed, String, Scalars) {
        note((a, b, c, d))
    }

    fn echo_bytes(value: Vec<u8>) -> Vec<u8> {
        value
    }

    fn echo_keyed(key: String, value: Vec<u8>, version: u32) -> Result<Option<Vec<u8>>, String> {
        note((key, value.len(), version));
        Ok(Some(value))
    }

    fn echo_tracks(value: Vec<Track>) -> Result<Vec<Track>, String> {
        Ok(value)
    }

    fn count_gaps(value: Vec<Option<u8>>) -> Result<u32, String> {
        Ok(value.iter().filter(|item| item.is_none()).count() as u32)
    }

    fn zeroes(length: u32) -> Result<Vec<u8>, String> {
        Ok(vec![0; length as usize])
    }
}

impl text::Guest for Provider {
    fn echo(text: String) -> String {
        text
    }
}
