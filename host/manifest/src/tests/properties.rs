use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const EVERY_KEY: &str = include_str!("every-key.toml");

/// Arrays of arrays, with an `X` for each component.
fn tree() -> impl Strategy<Value = String> {
    let array =
        |inner| prop::collection::vec(inner, 0..4).prop_map(|items: Vec<String>| format!("[{}]", items.join(",")));
    array(Just("X".to_owned()).prop_recursive(4, 24, 4, array).boxed())
}

/// The definition of "before", spelt out: lists each pair of a component and one that it sees.
fn seen(step: &Order, before: &[String], pairs: &mut BTreeSet<(String, String)>) -> Vec<String> {
    match step {
        Order::Component(name) => {
            pairs.extend(before.iter().map(|earlier| (earlier.clone(), name.clone())));
            vec![name.clone()]
        }
        Order::Parallel(steps) => steps.iter().flat_map(|step| seen(step, before, pairs)).collect(),
        Order::Sequence(steps) => steps.iter().fold(Vec::new(), |own, step| {
            let added = seen(step, &[before, &own].concat(), pairs);
            [own, added].concat()
        }),
    }
}

/// Reading and rendering both end without a panic, and a refusal says something.
fn survives(text: &str) {
    if let Err(error) = reader().parse(text, "/srv/orders") {
        assert!(error.to_string().starts_with("error: "));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn is_before_follows_the_tree(tree in tree()) {
        let count = tree.matches('X').count();
        let order = (0..count).fold(tree, |text, n| text.replacen('X', &format!("'{n}'"), 1));
        let manifest = parse(&format!("system.order = {order}\n{}", tables(0..count)));
        let mut pairs = BTreeSet::new();
        seen(&manifest.order, &[], &mut pairs);
        for a in manifest.components.keys() {
            for b in manifest.components.keys() {
                prop_assert_eq!(manifest.is_before(a, b), pairs.contains(&(a.clone(), b.clone())));
            }
        }
    }

    #[test]
    fn no_text_panics(text in r#"(\PC|[\[\]{}="'.,\n\r\t\\#]|components|config|order){0,60}"#) {
        survives(&text);
    }

    #[test]
    fn no_edit_panics(at in 0..EVERY_KEY.len(), length in 0..12usize, new in r#"(\PC|[\[\]{}="'.,\n$0-9]){0,4}"#) {
        let mut text = EVERY_KEY.to_owned();
        text.replace_range(text.floor_char_boundary(at)..text.floor_char_boundary(at + length), &new);
        survives(&text);
    }

    #[test]
    fn no_edit_shows_a_secret(at in 0..60usize, length in 0..2usize, new in r#"[\[\]{}="'.,\\ x]?"#) {
        let mut lines = "config = { a = \"hunter2\" }\nargs = [\n  \"hunter2\",\n]\nenv.A = 'hunter2'\n".to_owned();
        lines.replace_range(at..at + length, &new);
        // With its opening quote gone, a value that begins a line cannot be told from a key.
        prop_assume!(!lines.contains(" hunter2\","));
        if let Err(error) = reader().parse(&(tables(["a"]) + &lines), ".") {
            prop_assert!(!error.to_string().contains("hunter2"), "{}", error);
        }
    }

    #[test]
    fn no_duration_or_size_panics(value in r"(-?[0-9]{1,22}(\.[0-9]{0,22})?(e[0-9]{1,3})? ?(ns|µs|ms|s|m|h|y|b|kb|MiB|EiB|\PC)?){1,4}") {
        for key in ["shutdown.flip-window", "engine.reservation"] {
            survives(&format!("{key} = '{value}'"));
        }
    }

    #[test]
    fn a_grant_is_refused_or_prints_as_itself(host in r"(\*|\*\.|[a-c]{1,3}|\.|10\.1\.2\.3|\[::1\]|\[fd00::\]|/8|/200|:|\PC){1,3}", port in r"(:\*|:80|:443|:[0-9]{0,6})?") {
        if let Ok(grant) = format!("{host}{port}").parse::<NetGrant>() {
            prop_assert_eq!(grant.to_string().parse(), Ok(grant));
        }
        if let Ok(origin) = format!("https://{host}{port}").parse::<OriginGrant>() {
            prop_assert_eq!(origin.to_string().parse(), Ok(origin));
        }
    }
}
