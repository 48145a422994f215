//! Random values of every type in `values`.

use fastrand::Rng;

use crate::test::wide::values::{Colour, Few, Many, Mixed, Scalars, Tree};

pub trait Random {
    fn random(rng: &mut Rng) -> Self;
}

pub fn any<T: Random>(rng: &mut Rng) -> T {
    T::random(rng)
}

macro_rules! random {
    ($($type:ty $(where [$($parameter:ident),*])? => |$rng:pat_param| $value:expr;)*) => {
        $(impl$(<$($parameter: Random),*>)? Random for $type {
            fn random($rng: &mut Rng) -> Self {
                $value
            }
        })*
    };
}

macro_rules! integers {
    ($($type:ident)*) => {
        random! {
            $($type => |rng| [0, $type::MIN, $type::MAX].get(rng.usize(..12)).copied().unwrap_or(rng.$type(..));)*
        }
    };
}

integers!(u8 u16 u32 u64 i8 i16 i32 i64);

random! {
    () => |_| {};
    bool => |rng| rng.bool();
    f32 => |rng| f32::from_bits(any(rng));
    f64 => |rng| f64::from_bits(any(rng));
    char => |rng| {
        let highest = ['\x7f', '\u{7ff}', '\u{ffff}', char::MAX][rng.usize(..4)];
        rng.char(..=highest)
    };
    String => |rng| (0..rng.usize(..12)).map(|_| any::<char>(rng)).collect();
    Vec<T> where [T] => |rng| (0..rng.usize(..6)).map(|_| any(rng)).collect();
    Option<T> where [T] => |rng| (rng.u8(..4) > 0).then(|| any(rng));
    Result<T, E> where [T, E] => |rng| if rng.bool() { Ok(any(rng)) } else { Err(any(rng)) };
    (A, B) where [A, B] => |rng| (any(rng), any(rng));
    (A, B, C) where [A, B, C] => |rng| (any(rng), any(rng), any(rng));
    (A, B, C, D) where [A, B, C, D] => |rng| (any(rng), any(rng), any(rng), any(rng));
    Colour => |rng| [Colour::Red, Colour::Green, Colour::Blue][rng.usize(..3)];
    Few => |rng| Few::from_bits_truncate(any(rng));
    Many => |rng| Many::from_bits_truncate(any(rng));
    Mixed => |rng| match rng.u8(..8) {
        0 => Mixed::Nothing,
        1 => Mixed::Small(any(rng)),
        2 => Mixed::Single(any(rng)),
        3 => Mixed::Double(any(rng)),
        4 => Mixed::Wide(any(rng)),
        5 => Mixed::Text(any(rng)),
        6 => Mixed::Pair(any(rng)),
        _ => Mixed::Bytes(any(rng)),
    };
    Scalars => |rng| {
        let ((a, b, c, d), (e, f, g, h), (i, j, k, l)) = any(rng);
        Scalars { a, b, c, d, e, f, g, h, i, j, k, l }
    };
    Tree => |rng| {
        let ((name, scalars, marks), (choices, grid, maybe), (outcome, bare, table)) = any(rng);
        Tree { name, scalars, marks, choices, grid, maybe, outcome, bare, table }
    };
}
