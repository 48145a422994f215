use super::*;

fn refusals(old: &str, new: &str, only: Option<&str>) -> Vec<String> {
    parse(old).reload_refusals(&parse(new), only).iter().map(|it| it.message().to_owned()).collect()
}

#[test]
fn every_key_outside_the_components_but_the_order_needs_a_new_process() {
    let keys = "system.name system.timeouts admin.listen admin.control admin.ready-passes shutdown.exit-on \
                shutdown.stop-on shutdown.force-on shutdown.flip-window shutdown.drain-timeout shutdown.hooks-timeout \
                shutdown.on-stop-failure engine.cpu engine.reservation engine.compile-memory";
    let expected: Vec<_> = keys.split(' ').map(|key| format!("a change to `{key}` needs a new process")).collect();
    assert_eq!(refusals("system.name = 'other'", include_str!("every-key.toml"), None), expected);
}

#[test]
fn writing_a_default_is_no_change() {
    assert_eq!(refusals("", "system.name = 'orders'\nshutdown.drain-timeout = 25000", None), [""; 0]);
}

#[test]
fn a_component_reloads_alone_only_if_the_others_keep_their_order_and_reach() {
    let old = tables(["a", "b"]);
    let b_uses_nothing = format!("{old}uses = []");
    assert_eq!(refusals(&old, &b_uses_nothing, Some("b")), [""; 0]);
    assert_eq!(refusals(&old, &old, Some("c")), ["the manifest has no component named c"]);
    for new in [b_uses_nothing, tables(["b", "a"]), tables(["a"])] {
        assert!(refusals(&old, &new, Some("a"))[0].starts_with("a cannot be reloaded alone"), "{new}");
    }
}
