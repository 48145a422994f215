mod differential;
mod guest;
mod random;

use wasmtime::Result;
use wasmtime::component::{Component, ComponentNamedList, Lift, Val};

use self::guest::{ENCODINGS, Guest, Stage, relay, type_of_run};
use self::random::{Signature, Wit};
use super::{Arguments, Bounded, Failure, Fallback, Values};

fn taking(params: &[Wit], encoding: &str) -> Component {
    relay(&Signature { params: params.to_vec(), ..Signature::default() }, encoding)
}

/// Returns what the host lifts as a `P` when the guest passes `arguments` to its import.
fn lift<P>(component: &Component, arguments: &[Val], prepare: impl FnOnce(&mut Guest<Option<P>>)) -> Result<P>
where
    P: ComponentNamedList + Lift + 'static,
{
    let mut guest = Guest::new(component, None, |mut linker| {
        linker.func_wrap("next", |mut store, lifted: P| {
            *store.data_mut() = Some(lifted);
            Ok(())
        })
    })?;
    prepare(&mut guest);
    guest.call(arguments)?;
    Ok(guest.store.into_data().unwrap())
}

#[test]
fn a_string_is_measured_in_guest_memory_and_does_not_trap_when_too_large() {
    for (encoding, size) in ENCODINGS.into_iter().zip([5, 8, 4]) {
        let (component, text) = (taking(&[Wit::primitive("string")], encoding), [Val::String("café".into())]);
        let bounded = |fuel| lift::<(Bounded<String>,)>(&component, &text, |it| it.store.set_hostcall_fuel(fuel));
        assert_eq!(bounded(size).unwrap().0.0.as_deref(), Some("café"), "{encoding}");
        assert_eq!(bounded(size - 1).unwrap().0.0, None, "{encoding}");

        // The tuple of parameters and the string in it cost 8 each.
        let message = |fuel| lift::<Values<2>>(&component, &text, |it| it.store.set_hostcall_fuel(fuel));
        assert_eq!(message(size + 16).unwrap().0.size, size as u64, "{encoding}");
        assert_eq!(message(size + 15).unwrap().0.size, u64::MAX, "{encoding}");
    }
}

#[test]
fn a_bounded_value_is_rejected_when_a_plain_one_is() {
    let arguments = [Val::String("é😀".into()), Val::List(vec![Val::U8(0xff); 3])];
    for encoding in ENCODINGS {
        let component = taking(&[Wit::primitive("string"), Wit::new("(list u8)", &["i32", "i32"])], encoding);
        let mut rejected = 0;
        for (offset, byte) in (0..56).flat_map(|offset| [1, 0x80, 0xd8].map(|byte| (offset, byte))) {
            let plain = lift(&component, &arguments, |it| it.arm(Stage::Arguments, offset, byte));
            let plain = plain.ok().map(|(text, bytes): (String, Vec<u8>)| (Some(text), Some(bytes)));
            let bounded = lift(&component, &arguments, |it| it.arm(Stage::Arguments, offset, byte));
            let bounded = bounded.ok().map(|(Bounded(text), Bounded(bytes))| (text, bytes));
            assert_eq!(bounded, plain, "{encoding}, with {byte} at {offset}");
            rejected += usize::from(plain.is_none());
        }
        assert!(rejected > 20, "{encoding}: {rejected} rejected");
    }
}

#[test]
fn a_wrong_flat_count_is_a_type_error() {
    let component = taking(&[Wit::primitive("u32")], "utf8");
    assert!(lift::<Values<0>>(&component, &[Val::U32(1)], |_| {}).is_err());
    assert!(lift::<Values<2>>(&component, &[Val::U32(1)], |_| {}).is_err());

    let guest = Guest::new(&component, (), |mut linker| linker.func_wrap("next", |_, (_,): (u32,)| Ok(()))).unwrap();
    assert!(guest.run.typed::<Arguments, Values<0>>(&guest.store).is_ok());
    assert!(guest.run.typed::<Arguments, Values<1>>(&guest.store).is_err());
    assert!(guest.run.typed::<Arguments, Values<17>>(&guest.store).is_err());
}

/// Returns what the caller of a function with this error type gets for each failure, if the type can express them.
fn fallbacks(error: &str, flat: usize) -> Option<[Val; 4]> {
    let mut signature = Signature::default();
    let error = signature.define(error, &[]);
    signature.result = Some(Wit::new(&format!("(result (error {}))", error.text), &vec!["i32"; 1 + flat]));
    let component = relay(&signature, "utf16");
    let fallback = Fallback::of(&type_of_run(&component))?;
    Some([Failure::Unavailable, Failure::Crashed, Failure::TimedOut, Failure::TooLarge].map(|failure| {
        let guest = Guest::new(&component, (), |mut linker| {
            linker.func_wrap("next", move |_, ()| Ok(Values::<0>(fallback.answer(failure, "why"))))
        });
        match guest.unwrap().call(&[]).unwrap().remove(0) {
            Val::Result(Err(Some(error))) => *error,
            other => panic!("{other:?} is not an error"),
        }
    }))
}

#[test]
fn a_failure_becomes_the_error_that_fits_it() {
    let why = || Val::String("why".into());
    let with_text = |case: &str| Val::Variant(case.into(), Some(why().into()));
    let bare = |case: &str| Val::Variant(case.into(), None);
    assert_eq!(fallbacks("string", 2), Some([why(), why(), why(), why()]));
    let call_error = r#"(variant (case "failed" string) (case "unavailable" string) (case "crashed" string)
        (case "timed-out") (case "too-large") (case "not-callable"))"#;
    let expected = [with_text("unavailable"), with_text("crashed"), bare("timed-out"), bare("too-large")];
    assert_eq!(fallbacks(call_error, 3), Some(expected));
    let both = r#"(variant (case "mine") (case "other" string) (case "unavailable" string))"#;
    let doubt = || Val::Variant("other".into(), Some(Val::String("why; it may have taken effect".into()).into()));
    assert_eq!(fallbacks(both, 3), Some([with_text("unavailable"), doubt(), doubt(), doubt()]));
    let other = r#"(variant (case "mine") (case "other" string))"#;
    assert_eq!(fallbacks(other, 3), Some([with_text("other"), doubt(), doubt(), doubt()]));
    assert_eq!(fallbacks(r#"(variant (case "other" u32))"#, 2), None);
}
