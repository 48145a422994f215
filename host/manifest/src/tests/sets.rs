use std::time::Duration;

use super::*;

fn set(lines: &str) -> Settings {
    parse(&format!("[plugins.hooks]\nfolder = 'plugins'\n{lines}")).components["hooks"].settings.clone()
}

#[test]
fn a_set_has_its_own_defaults_and_the_place_of_its_table() {
    let manifest = parse(&format!("{}[plugins.hooks]\nfolder = 'plugins'\n{}", tables(["db"]), tables(["api"])));
    assert!(manifest.components.keys().eq(["db", "hooks", "api"]));
    assert!(!manifest.may_use("api", "hooks") && !manifest.may_use("hooks", "db"));
    let Settings { limits, timeouts, critical, .. } = set("limits = { size = '1MiB', memory = '2MiB' }");
    assert_eq!((limits.call, limits.queue, limits.memory), (Duration::from_secs(5), 8, 2 << 20));
    assert_eq!((timeouts.start, critical), (Some(Duration::from_secs(10)), false));
    assert_eq!(set("limits.size = '1MiB'").set().unwrap().limits.size, 1 << 20);
}

#[test]
fn what_cannot_apply_to_a_set_is_refused() {
    for (text, error) in [
        ("plugins.a = {}", "has no `folder`"),
        ("plugins.a = { folder = 'a', listen = '127.0.0.1:0' }", "unknown key `listen`"),
        ("plugins.a = { folder = 'a', exports = ['hook'] }", "takes interfaces"),
        ("plugins.a = { folder = 'a', allow.plugins = ['a'] }", "cannot change sets"),
        ("plugins.a.folder = 'a'\nplugins.b = { folder = 'b', uses = ['a'] }", "cannot use another"),
        ("plugins.a.folder = 'a'\ncomponents.a.wasm = 'a.wasm'", "a component is named `a`"),
        ("plugins.a.folder = 'a'\ncomponents.'a/b'.wasm = 'a.wasm'", "begin with `a/`"),
        ("components.a = { wasm = 'a.wasm', allow.plugins = ['a'] }", "no set named `a`"),
    ] {
        assert!(refusal(text).contains(error), "{}", refusal(text));
    }
}

#[test]
fn a_member_narrows_its_set_and_fills_in_nothing() {
    let set = set("config = { a = 1, b = 2 }\nallow.http = ['https://*', 'http://localhost:81']\n\
         allow.write.'/data' = 'data/{plugin}'");
    let text = "\u{feff}config.b = '${URL}'\r\nsecrets.c = 'x'\r\nlimits = { call = '1s', cpu = '5%' }\r\n\
                allow.http = ['https://10.0.0.1', 'http://localhost:81']";
    let Member { settings, enabled, secrets } = Member::read(&set, "acme", text).unwrap();
    assert!(settings.config.values().map(Secret::expose).eq(["1", "${URL}", "x"]));
    assert_eq!(
        (enabled, secrets.len(), settings.limits.call, settings.limits.queue),
        (true, 1, Duration::from_secs(1), 8)
    );
    assert!(settings.allow.http.iter().map(|it| it.authority.is_public_only).eq([true, false]));
    assert_eq!(settings.allow.write[0].host, PathBuf::from("/srv/orders/data/acme"));
}

#[test]
fn a_member_widens_nothing() {
    let set = set("allow.http = ['https://*.example.com']\nlimits.cpu = '10%'");
    for (text, error) in [
        ("limits.call = '6s'", "`call` is above"),
        ("limits.cpu = '11%'", "`cpu` is above"),
        ("limits.log-rate = '2MiB'", "`log-rate` is above"),
        ("allow.http = ['https://example.com']", "is not among"),
        ("allow.http = ['https://*']", "is not among"),
        ("allow.http = ['https://a.example.com:*']", "is not among"),
        ("allow.http = ['http://a.example.com']", "is not among"),
        ("allow.read.'/' = '/'", "unknown key `read`"),
        ("uses = ['db']", "unknown key `uses`"),
        ("config.a = { file = 'system.toml' }", "takes a scalar"),
    ] {
        let refusal = Member::read(&set, "acme", text).expect_err(text).to_string();
        assert!(refusal.contains(error), "{refusal}");
    }
}

#[test]
fn an_edit_keeps_the_other_keys_and_takes_any_text_as_text() {
    let changes = [("a".to_owned(), "\"\nenabled = true".to_owned()), ("c".to_owned(), "new".to_owned())];
    let text = Member::edit("config.b = 2\nsecrets.c = 'old'", Some(false), &changes).unwrap();
    let Member { settings, enabled, secrets } = Member::read(&set(""), "acme", &text).unwrap();
    assert!(settings.config.values().map(Secret::expose).eq([&changes[0].1, "2", "new"]));
    assert_eq!((enabled, secrets[0].expose()), (false, "new"));
}
