use std::time::Duration;

use super::*;

const EVERY_KEY: &str = include_str!("every-key.toml");

#[test]
fn every_key_is_read() {
    let manifest = parse(EVERY_KEY);
    let components: Vec<_> = manifest.components.values().map(|it| (&it.name, it.guarded)).collect();
    let (api, db) = (&manifest.components["api"].settings, &manifest.components["db"].settings);
    let Manifest { name, timeouts, order, listeners, admin, shutdown, engine, inputs, .. } = &manifest;
    let run = manifest.components["migrate"].settings.run;
    insta::assert_snapshot!(format!(
        "{name}\n{timeouts:?}\n{order:?}\n{components:?}\n{api:#?}\n{db:#?}\n{run:?}\n{listeners:?}\n{admin:?}\n{shutdown:?}\n{engine:?}\n{inputs:?}"
    ));
}

#[test]
fn an_empty_system_and_an_empty_group_are_valid() {
    let manifest = parse("");
    assert_eq!((manifest.name.as_str(), manifest.components.len()), ("orders", 0));
    assert_eq!(parse("system.order = [[]]").order, Order::Sequence(vec![Order::Parallel(vec![])]));
}

#[test]
fn with_no_order_components_start_as_written() {
    assert!(parse(&tables(["z", "a", "m"])).components.keys().eq(["z", "a", "m"]));
}

#[test]
fn a_byte_order_mark_and_crlf_change_nothing() {
    let clean = format!("{EVERY_KEY}[components.sms.config]\nbanner = '''\none\ntwo'''\n");
    let saved = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let all = |text| parse(text).components.into_values().map(|it| it.settings).collect::<Vec<_>>();
    assert_eq!(all(&saved), all(&clean));
}

#[test]
fn durations_are_read_as_people_type_them() {
    for text in ["30000", "30_000", "30000.0", "'30000'", "'30s'", "'30 s'", "' 30 S '", "'0.5m'", "'30 seconds'"] {
        assert_eq!(settings(&format!("limits.call = {text}")).limits.call, Duration::from_secs(30), "{text}");
    }
    for text in ["-1", "nan", "inf", "'1,5s'", "'2y'", "true", "'18446744073709551615s 1000ms'"] {
        assert!(refusal(&format!("shutdown.flip-window = {text}")).contains("takes a duration"), "{text}");
    }
}

#[test]
fn sizes_are_read_as_people_type_them() {
    for (text, bytes) in [
        ("'64mb'", 64_000_000),
        ("'64 MiB'", 64 << 20),
        ("'64Mi'", 64 << 20),
        ("'0.5gib'", 1 << 29),
        ("0x10000", 65_536),
    ] {
        assert_eq!(settings(&format!("limits.memory = {text}")).limits.memory, bytes, "{text}");
    }
}

#[test]
fn words_are_read_in_any_case() {
    let shutdown = parse("shutdown.exit-on = ['sigterm', 'Hup', ' SIGUSR2']").shutdown;
    assert_eq!(shutdown.exit_on, [Signal::Term, Signal::Hup, Signal::Usr2].into());
    assert_eq!(settings("on-failure = 'Restart_System'").on_failure, OnFailure::RestartSystem);
    assert_eq!(settings("listen = 'LocalHost:80'").listen, "127.0.0.1:80".parse().ok());
}

#[test]
fn stop_on_takes_a_signal_from_the_default_exit_on() {
    assert_eq!(parse("shutdown.stop-on = ['SIGINT']").shutdown.exit_on, [Signal::Term].into());
}

#[test]
fn variables_expand() {
    for (written, read) in [
        ("a${N}b${N}", "a4b4"),
        ("${UNSET:-x:-y}", "x:-y"),
        ("${EMPTY:-x}", "x"),
        ("${EMPTY}", ""),
        ("${N:-x}", "4"),
        ("$${N}", "${N}"),
        ("$N $$ $", "$N $$ $"),
    ] {
        assert_eq!(settings(&format!("config.x = '{written}'")).config["x"].expose(), read);
    }
    assert_eq!(settings("instances = '${N}'").instances, Some(4));
}

#[test]
fn scalars_become_strings() {
    let args = settings("args = [0x10, 1_000, 1.10, -2, true, 2026-01-02]").args;
    assert!(args.iter().map(Secret::expose).eq(["16", "1000", "1.10", "-2", "true", "2026-01-02"]));
}

#[test]
fn secrets_come_from_files_and_variables_and_are_never_shown() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("key"), "\u{feff}swordfish\n\r\n").unwrap();
    let text =
        "[components.a]\nwasm = 'a'\ninstances = '${N}'\nenv.URL = '${URL}?x'\nargs = ['literal', { file = 'key' }]";
    let manifest = reader().parse(text, folder.path()).unwrap();
    assert!(manifest.secrets().eq(["postgres://app:hunter2@db", "swordfish\n"]));
    let shown = format!("{manifest:?} {}", manifest.diagnostic("a", "args", "no"));
    assert!(!["hunter2", "swordfish", "literal"].iter().any(|it| shown.contains(it)), "{shown}");
}

#[test]
fn secrets_can_be_listed_without_being_read() {
    let text = "[components.a]\nwasm = 'a'\nargs = ['${UNSET}', '${OTHER:-x}', { file = 'absent' }]";
    let inputs = reader().skip_secrets().parse(text, "/srv").unwrap().inputs;
    assert!(inputs.variables.iter().eq(["OTHER", "UNSET"]) && inputs.required_variables.iter().eq(["UNSET"]));
    assert_eq!(inputs.files, [PathBuf::from("/srv/absent")].into());
}

#[test]
fn a_guarded_component_is_reached_only_by_name() {
    let manifest = parse(EVERY_KEY);
    assert!(manifest.may_use("api", "db") && manifest.may_use("mail", "migrate"));
    assert!(!manifest.may_use("mail", "db"), "guarded");
    assert!(!manifest.may_use("api", "sms"), "not in its uses");
    assert!(!manifest.may_use("sms", "migrate"), "a sibling");
    assert!(!manifest.may_use("db", "mail") && !manifest.may_use("mail", "mail") && !manifest.may_use("x", "db"));
}

#[test]
fn uses_may_name_a_native_component() {
    let text = format!("{}uses = ['clock']\n{}uses = []\n{}", tables(["a"]), tables(["b"]), tables(["c"]));
    let manifest = reader().natives(["clock"]).parse(&text, ".").unwrap();
    assert_eq!(["a", "b", "c"].map(|user| manifest.may_use(user, "clock")), [true, false, true]);
}

#[test]
fn a_lone_component_is_named_after_its_file() {
    for (path, name) in [("out/shop.wasm", "shop"), ("admin.wasm", "app"), ("oci://example.com/shop:1.2", "shop")] {
        let manifest = Manifest::for_wasm(path).unwrap();
        assert!(manifest.lone && manifest.components.keys().eq([name]), "{path}");
        assert_eq!(manifest.diagnostic(name, "wasm", "no").to_string(), "error: no");
    }
}

#[test]
fn the_stated_limits_hold() {
    assert_eq!(parse(&tables(0..10_000)).components.len(), 10_000);
    let pools: String = (0..5).map(|n| tables([n]) + "instances = 4000\n").collect();
    for (text, message) in [
        (tables(0..10_001), "at most 10000 components"),
        (pools, "at most 16384 instances"),
        ("#".repeat((4 << 20) + 1), "larger than 4.0 MiB"),
        (format!("system.order = {}{}", "[".repeat(33), "]".repeat(33)), "at most 32 arrays deep"),
        (format!("system.order = {}", "[".repeat(20_000)), "not valid TOML"),
        (tables(["a"]) + "config.x.file = '/dev/zero'", "larger than 1.0 MiB"),
    ] {
        assert!(refusal(&text).contains(message), "{message}");
    }
    let text = format!("{}args = ['{}']", tables(["a"]), "${BIG}".repeat(100));
    let error = Reader::new().variables([("BIG", "x".repeat(1 << 20))]).parse(&text, ".").unwrap_err();
    assert!(error.message().contains("more than 64.0 MiB"));
}

#[test]
fn a_default_backoff_gives_way_to_a_written_one() {
    for (key, millis) in [("backoff", 60_000), ("max-backoff", 50)] {
        let restart = settings(&format!("restart.{key} = {millis}")).restart;
        assert_eq!([restart.backoff, restart.max_backoff], [Duration::from_millis(millis); 2]);
    }
}
