//! Random WIT types and values.

use fastrand::Rng;
use wasmtime::component::{Type, Val};

const NUMBERS: [&str; 10] = ["u8", "s8", "u16", "s16", "u32", "s32", "u64", "s64", "f32", "f64"];

/// A type as WAT refers to it, and the core types that it flattens to.
#[derive(Clone)]
pub struct Wit {
    pub text: String,
    pub flat: Vec<&'static str>,
}

impl Wit {
    pub fn new(text: &str, flat: &[&'static str]) -> Self {
        Self { text: text.to_owned(), flat: flat.to_vec() }
    }

    pub fn primitive(name: &str) -> Self {
        let flat: &[_] = match name {
            "u64" | "s64" => &["i64"],
            "f32" => &["f32"],
            "f64" => &["f64"],
            "string" => &["i32", "i32"],
            _ => &["i32"],
        };
        Self::new(name, flat)
    }
}

/// A function's type, and the WAT that defines the types in it.
#[derive(Default)]
pub struct Signature {
    pub definitions: Vec<String>,
    pub params: Vec<Wit>,
    pub result: Option<Wit>,
}

impl Signature {
    pub fn random(rng: &mut Rng) -> Self {
        let mut signature = Self::default();
        signature.params = (0..rng.usize(..7)).map(|_| signature.ty(rng, 3)).collect();
        signature.result = (rng.u8(..10) > 0).then(|| signature.ty(rng, 3));
        signature
    }

    /// Imports the type, because a function that is imported or exported may use only types that have names.
    pub fn define(&mut self, text: &str, flat: &[&'static str]) -> Wit {
        let n = self.definitions.len();
        self.definitions.push(format!(r#"(type $d{n} {text}) (import "t{n}" (type $t{n} (eq $d{n})))"#));
        Wit::new(&format!("$t{n}"), flat)
    }

    pub fn ty(&mut self, rng: &mut Rng, depth: u32) -> Wit {
        let names = |prefix: &str, count| (0..count).map(|n| format!(r#" "{prefix}{n}""#)).collect::<String>();
        let number = |rng: &mut Rng| Wit::primitive(rng.choice(NUMBERS).unwrap());
        match rng.u8(..if depth == 0 { 7 } else { 17 }) {
            0..3 => number(rng),
            3 => Wit::primitive(rng.choice(["bool", "char"]).unwrap()),
            4 => Wit::primitive("string"),
            // These counts lie on both sides of each change of size.
            5 => self.define(&format!("(flags{})", names("f", rng.choice([1, 8, 9, 16, 17, 32]).unwrap())), &["i32"]),
            6 => self.define(&format!("(enum{})", names("e", rng.choice([1, 2, 3, 3, 256, 257]).unwrap())), &["i32"]),
            7 | 8 => {
                let element = self.ty(rng, depth - 1);
                self.define(&format!("(list {})", element.text), &["i32", "i32"])
            }
            // Such a list is packed if the sizes of its numbers happen to leave no padding.
            9 => {
                let fields: Vec<_> = (0..rng.usize(1..4)).map(|_| number(rng)).collect();
                let element = self.product(rng, &fields);
                self.define(&format!("(list {})", element.text), &["i32", "i32"])
            }
            10..13 => {
                let fields: Vec<_> = (0..rng.usize(1..6)).map(|_| self.ty(rng, depth - 1)).collect();
                self.product(rng, &fields)
            }
            13 => {
                let some = self.ty(rng, depth - 1);
                self.define(&format!("(option {})", some.text), &join(&[Some(some)]))
            }
            14 => {
                let cases = self.payloads(rng, depth, 2);
                let ok = cases[0].as_ref().map_or("", |it| &it.text);
                let error = cases[1].as_ref().map_or(String::new(), |it| format!("(error {})", it.text));
                self.define(&format!("(result {ok} {error})"), &join(&cases))
            }
            _ => {
                let count = rng.usize(1..6);
                let cases = self.payloads(rng, depth, count);
                let case = |n: usize| format!(r#" (case "c{n}" {})"#, cases[n].as_ref().map_or("", |it| &it.text));
                self.define(&format!("(variant{})", (0..count).map(case).collect::<String>()), &join(&cases))
            }
        }
    }

    fn product(&mut self, rng: &mut Rng, fields: &[Wit]) -> Wit {
        let flat: Vec<_> = fields.iter().flat_map(|it| it.flat.clone()).collect();
        type Field = fn((usize, &Wit)) -> String;
        let (kind, field): (_, Field) = match rng.bool() {
            true => ("record", |(n, it)| format!(r#" (field "f{n}" {})"#, it.text)),
            false => ("tuple", |(_, it)| format!(" {}", it.text)),
        };
        self.define(&format!("({kind}{})", fields.iter().enumerate().map(field).collect::<String>()), &flat)
    }

    fn payloads(&mut self, rng: &mut Rng, depth: u32, count: usize) -> Vec<Option<Wit>> {
        (0..count).map(|_| (rng.u8(..5) > 0).then(|| self.ty(rng, depth - 1))).collect()
    }
}

/// Flattens a variant as the canonical ABI does: its case number, and then core types that can hold any payload.
fn join(cases: &[Option<Wit>]) -> Vec<&'static str> {
    let mut flat = vec!["i32"];
    for (index, &core) in cases.iter().flatten().flat_map(|case| (1..).zip(&case.flat)) {
        match flat.get_mut(index) {
            None => flat.push(core),
            Some(slot) if *slot == core => {}
            Some(slot) => *slot = if slot.ends_with("32") && core.ends_with("32") { "i32" } else { "i64" },
        }
    }
    flat
}

pub fn value(rng: &mut Rng, ty: &Type) -> Val {
    let payload = |rng: &mut Rng, ty: Option<Type>| ty.map(|ty| Box::new(value(rng, &ty)));
    match ty {
        Type::Bool => Val::Bool(rng.bool()),
        Type::U8 => Val::U8(rng.u8(..)),
        Type::S8 => Val::S8(rng.i8(..)),
        Type::U16 => Val::U16(rng.u16(..)),
        Type::S16 => Val::S16(rng.i16(..)),
        Type::U32 => Val::U32(rng.u32(..)),
        Type::S32 => Val::S32(rng.i32(..)),
        Type::U64 => Val::U64(rng.u64(..)),
        Type::S64 => Val::S64(rng.i64(..)),
        Type::Float32 => Val::Float32(f32::from_bits(rng.u32(..))),
        Type::Float64 => Val::Float64(f64::from_bits(rng.u64(..))),
        Type::Char => Val::Char(rng.char(..)),
        Type::String => {
            let highest = rng.choice(['\x7f', '\u{ff}', '\u{ffff}', char::MAX]).unwrap();
            Val::String((0..rng.usize(..6)).map(|_| rng.char(..=highest)).collect())
        }
        Type::List(list) => Val::List((0..rng.usize(..4)).map(|_| value(rng, &list.ty())).collect()),
        Type::Record(record) => Val::Record(record.fields().map(|it| (it.name.into(), value(rng, &it.ty))).collect()),
        Type::Tuple(tuple) => Val::Tuple(tuple.types().map(|ty| value(rng, &ty)).collect()),
        Type::Variant(variant) => {
            let case = rng.choice(variant.cases()).unwrap();
            Val::Variant(case.name.into(), payload(rng, case.ty))
        }
        Type::Enum(names) if rng.bool() => Val::Enum(names.names().last().unwrap().into()),
        Type::Enum(names) => Val::Enum(rng.choice(names.names()).unwrap().into()),
        Type::Option(option) if rng.bool() => Val::Option(payload(rng, Some(option.ty()))),
        Type::Option(_) => Val::Option(None),
        Type::Result(result) if rng.bool() => Val::Result(Ok(payload(rng, result.ok()))),
        Type::Result(result) => Val::Result(Err(payload(rng, result.err()))),
        Type::Flags(flags) => Val::Flags(flags.names().filter(|_| rng.bool()).map(Into::into).collect()),
        _ => unreachable!("no such type is generated"),
    }
}
