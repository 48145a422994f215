//! Links two guests with the copier and again with wasmtime's `Val`, and compares what happens.
//!
//! A call goes from the test through the caller, the link and the callee, and back to the test. So the link lifts
//! arguments from an import and lowers them into an export, and then does the reverse with the result.

use fastrand::Rng;
use futures::FutureExt;
use wasmtime::component::types::ComponentFunc;
use wasmtime::component::{Component, LinkerInstance, Val};
use wasmtime::{Result, StoreContextMut};

use super::guest::{ENCODINGS, Guest, Stage, async_echo, relay, type_of_run};
use super::random::{Signature, Wit, value};
use crate::value::{Arguments, Local, Message, Values, flat_count, with_flat_count};

/// How far a call got.
#[derive(Debug, Default, PartialEq)]
struct Outcome {
    /// How many of the arguments and the result the link accepted. A later check must not make up for its own.
    accepted: u8,
    /// The arguments that reached the callee.
    arguments: Option<Vec<Val>>,
    /// The results that reached the caller.
    results: Option<Vec<Val>>,
}

type Callee = Guest<Outcome>;
type Link = fn(LinkerInstance<'_, Callee>, &ComponentFunc) -> Result<()>;
type Forward = fn(&mut Callee, Message<Local>) -> Result<Message<Local>>;

fn counted<T>(callee: &mut Callee, call: impl FnOnce(&mut Callee) -> Result<T>) -> Result<T> {
    callee.store.data_mut().accepted = 1;
    call(callee).inspect(|_| callee.store.data_mut().accepted = 2)
}

fn by_val(mut linker: LinkerInstance<'_, Callee>, _: &ComponentFunc) -> Result<()> {
    linker.func_new("next", |mut store, _, arguments, results| {
        results.clone_from_slice(&counted(store.data_mut(), |callee| callee.call(arguments))?);
        Ok(())
    })
}

fn by_copier(linker: LinkerInstance<'_, Callee>, ty: &ComponentFunc) -> Result<()> {
    fn call<const FLAT: usize>(callee: &mut Callee, arguments: Message<Local>) -> Result<Message<Local>> {
        let run = callee.run.typed::<Arguments, Values<FLAT>>(&callee.store)?;
        Ok(run.call(&mut callee.store, Arguments(arguments))?.0)
    }
    let forward = match flat_count(ty.results()) {
        0 => call::<0>,
        1 => call::<1>,
        _ => call::<17>,
    };
    define(linker, ty, forward)
}

fn by_copier_to_async(linker: LinkerInstance<'_, Callee>, ty: &ComponentFunc) -> Result<()> {
    define(linker, ty, |Guest { store, run, .. }, arguments| {
        with_flat_count!(flat_count(run.ty(&*store).results()), FLAT => {
            let run = run.typed::<Arguments, Values<FLAT>>(&*store)?;
            Ok(run.call_async(store, Arguments(arguments)).now_or_never().expect("the echo does not wait")?.0)
        })
    })
}

fn define(mut linker: LinkerInstance<'_, Callee>, ty: &ComponentFunc, forward: Forward) -> Result<()> {
    let call = move |mut store: StoreContextMut<'_, Callee>, arguments| {
        counted(store.data_mut(), |callee| forward(callee, arguments))
    };
    with_flat_count!(flat_count(ty.params().map(|(_, ty)| ty)), FLAT => match flat_count(ty.results()) {
        1 => linker.func_wrap("next", move |store, Values::<FLAT>(it)| call(store, it).map(Values::<1>)),
        _ => linker.func_wrap("next", move |store, Values::<FLAT>(it)| call(store, it).map(Values::<0>)),
    })
}

#[derive(Debug)]
struct Call {
    arguments: Vec<Val>,
    results: Vec<Val>,
    damage: Option<(Stage, u32, u8)>,
}

impl Call {
    fn random(rng: &mut Rng, ty: &ComponentFunc) -> Self {
        let arguments = ty.params().map(|(_, ty)| value(rng, &ty)).collect();
        Self { arguments, results: ty.results().map(|ty| value(rng, &ty)).collect(), damage: None }
    }

    /// Returns the outcome, and both guests' memories if the call succeeded.
    fn make(&self, [caller, callee]: &[Component; 2], link: Link) -> (Outcome, Option<[Vec<u8>; 2]>) {
        let answer = self.results.clone();
        let callee = Guest::new(callee, Outcome::default(), |mut linker| {
            linker.func_new("next", move |mut store, _, arguments, results| {
                store.data_mut().arguments = Some(arguments.to_vec());
                results.clone_from_slice(&answer);
                Ok(())
            })
        });
        let mut caller = Guest::new(caller, callee.unwrap(), |linker| link(linker, &type_of_run(caller))).unwrap();
        match self.damage {
            Some((stage @ Stage::Arguments, offset, byte)) => caller.arm(stage, offset, byte),
            Some((stage @ Stage::Result, offset, byte)) => caller.store.data_mut().arm(stage, offset, byte),
            None => {}
        }
        let results = caller.call(&self.arguments).ok();
        let memories = results.is_some().then(|| [caller.memory(), caller.store.data_mut().memory()]);
        (Outcome { results, ..caller.store.into_data().store.into_data() }, memories)
    }

    /// Equal memories show that even the bits that lifting ignores, such as those of a joined core value, are right.
    fn compare(&self, guests: &[Component; 2], seed: u64) -> Outcome {
        let ((expected, their_memories), (outcome, memories)) =
            (self.make(guests, by_val), self.make(guests, by_copier));
        assert_eq!(outcome, expected, "seed {seed}: {self:?}");
        assert!(memories == their_memories, "seed {seed}: the guests' memories differ after {self:?}");
        outcome
    }
}

/// Set `COPIER_SEEDS` for a longer search.
fn seeds(default: u64) -> impl Iterator<Item = (u64, Rng)> {
    let count = std::env::var("COPIER_SEEDS").map_or(default, |count| count.parse().unwrap());
    (0..count).map(|seed| (seed, Rng::with_seed(seed)))
}

#[test]
fn the_copier_accepts_and_rejects_what_val_does() {
    let mut accepted = [0; 3];
    for (seed, mut rng) in seeds(60) {
        let signature = Signature::random(&mut rng);
        let guests = [seed % 3, seed / 3 % 3].map(|n| relay(&signature, ENCODINGS[n as usize]));
        for round in 0..24 {
            let mut call = Call::random(&mut rng, &type_of_run(&guests[0]));
            if round < 4 {
                let Outcome { arguments, results, .. } = call.compare(&guests, seed);
                assert_eq!((arguments, results), (Some(call.arguments), Some(call.results)), "seed {seed}");
                continue;
            }
            let stage = if rng.bool() { Stage::Arguments } else { Stage::Result };
            // These put a case number, a character, a pointer or a length just out of range, or far out.
            let byte = rng.choice([1, 2, 3, 4, 0x11, 0x80, 0xd8, 0xfd, 0xff]).unwrap();
            call.damage = Some((stage, rng.u32(..), byte));
            accepted[usize::from(call.compare(&guests, seed).accepted)] += 1;
        }
    }
    assert!(accepted.iter().all(|&count| count > 30), "too few calls end at one of the stages: {accepted:?}");
}

/// Random damage seldom reaches these: elements that look packed but need checking, and a misaligned Latin-1 string.
#[test]
fn every_byte_of_a_list_or_a_string_is_checked() {
    let params = ["(list char)", "(list bool)", "string"].map(|ty| Wit::new(ty, &["i32", "i32"])).into();
    let guest = relay(&Signature { params, ..Signature::default() }, "latin1+utf16");
    let guests = [guest.clone(), guest];
    let arguments = [Val::List(vec![Val::Char('a')]), Val::List(vec![Val::Bool(true)]), Val::String("é".into())];
    let accepted = (0..60).map(|offset| {
        let call =
            Call { arguments: arguments.to_vec(), results: vec![], damage: Some((Stage::Arguments, offset, 0xd9)) };
        call.compare(&guests, 0).accepted
    });
    assert!(accepted.filter(|&accepted| accepted == 0).count() > 10);
}

#[test]
fn an_async_export_returns_flat_and_spilled_results() {
    for (seed, mut rng) in seeds(24) {
        let mut signature = Signature::default();
        let ty = signature.ty(&mut rng, 3);
        (signature.params, signature.result) = (vec![ty.clone()], Some(ty));
        let caller = relay(&signature, ENCODINGS[seed as usize % 3]);
        let callee =
            Guest::new(&async_echo(&signature, ENCODINGS[seed as usize / 3 % 3]), Outcome::default(), |_| Ok(()))
                .unwrap();
        let ty = type_of_run(&caller);
        let mut caller = Guest::new(&caller, callee, |linker| by_copier_to_async(linker, &ty)).unwrap();
        for _ in 0..4 {
            let Call { arguments, .. } = Call::random(&mut rng, &ty);
            assert_eq!(caller.call(&arguments).unwrap(), arguments, "seed {seed}");
        }
    }
}
