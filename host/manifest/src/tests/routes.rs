use crate::{Manifest, Order, Router};

fn parse(routes: &str) -> Result<Manifest, String> {
    let text = format!(
        "components.a.wasm = 'a.wasm'\nplugins.s.folder = 's'\n[listeners.web]\nlisten = '127.0.0.1:0'\nroutes = [{routes}]"
    );
    Manifest::parse(&text, "/srv").map_err(|error| error.to_string())
}

#[test]
fn the_most_specific_route_wins_in_whatever_order_they_are_written() {
    let cases = [
        ("", "/*", "x.org/other/deep x.org/ax/y x.org//"),
        ("", "/", "x.org/"),
        ("", "/{x}", "x.org/other"),
        ("", "/a", "x.org/a"),
        ("", "/a/*", "x.org/a/ x.org/a/b/c example.com/a/x/y"),
        ("", "/a/{x}", "x.org/a/c"),
        ("", "/a/b", "x.org/a/b"),
        ("", "/{x}/b/*", "x.org/z/b x.org/z/b/c"),
        ("", "/caf%C3%A9", "x.org/café"),
        ("{x}.example.com", "/*", "b.example.com/a/b www.example.com/other"),
        ("WWW.example.com.", "/only", "www.example.com/only"),
    ];
    for is_reversed in [false, true] {
        let mut cases = cases.to_vec();
        if is_reversed {
            cases.reverse();
        }
        let route = |(host, path, _): &(&str, &str, &str)| match *host {
            "" => format!("{{ path = '{path}', to = 'a' }},"),
            _ => format!("{{ host = '{host}', path = '{path}', to = 'a' }},"),
        };
        let manifest = parse(&cases.iter().map(route).collect::<String>()).unwrap();
        let router = Router::new(&manifest.listeners["web"].routes).unwrap();
        for (index, (.., urls)) in cases.iter().enumerate() {
            for (host, path) in urls.split(' ').filter_map(|url| url.split_once('/')) {
                assert_eq!(router.find(host, path.split('/')), Some(index), "{host}/{path}");
            }
        }
    }
}

#[test]
fn a_bad_route_is_refused_with_its_cause() {
    for (routes, cause) in [
        ("", "at least one route"),
        ("{ path = '/{x}/*', to = 'a' }, { path = '/{y}/*', to = 's/{y}' }", "the same requests as the one to `a`"),
        ("{ host = 'A.org', to = 'a' }, { host = 'a.org', path = '/*', to = 'a' }", "the same requests"),
        ("{ path = '/a' }", "needs `to`"),
        ("{ path = 'a', to = 'a' }", "begins with `/`"),
        ("{ path = '/a*', to = 'a' }", "only at the end"),
        ("{ path = '/a/../b', to = 'a' }", "no request can have"),
        ("{ path = '/a//b', to = 'a' }", "cannot hold `//`"),
        ("{ path = '/v{x}', to = 'a' }", "whole segment"),
        ("{ path = '/a', strip = true, to = 'a' }", "`strip` needs"),
        ("{ host = '*.org', to = 'a' }", "`{name}` for any one label"),
        ("{ host = 'a.org:80', to = 'a' }", "no scheme or port"),
        ("{ host = '{x}.org', path = '/{x}', to = 'a' }", "{x} twice"),
        ("{ to = 'b' }", "no component named `b`"),
        ("{ to = 's' }", "name a member"),
        ("{ to = 'a/{x}' }", "no set named `a`"),
        ("{ to = 's/{x}' }", "neither `host` nor `path`"),
        ("{ to = 's/a b' }", "1 to 64"),
    ] {
        let error = parse(routes).unwrap_err();
        assert!(error.contains(cause), "{routes}: {error}");
    }
}

#[test]
fn a_listener_waits_for_no_more_than_its_components() {
    let tables = ["a", "b", "c", "d", "e"].map(|name| format!("components.{name}.wasm = 'x.wasm'\n")).concat();
    let order = Manifest::parse(&format!("system.order = ['a', [['b', 'c'], 'd'], 'e']\n{tables}"), "/").unwrap().order;
    for (targets, earlier) in [("a", "a"), ("b", "ab"), ("d", "ad"), ("ad", "abcd"), ("bd", "abcd"), ("e", "abcde")] {
        let mut order: Order = order.clone();
        order.insert_after(&targets.split_inclusive(|_| true).collect(), "web".to_owned());
        let positions = order.positions();
        let web = positions.iter().find(|(name, _)| *name == "web").unwrap().1;
        assert_eq!(
            positions.iter().filter(|(_, it)| it.is_before(web)).map(|(name, _)| *name).collect::<String>(),
            earlier
        );
    }
}

#[test]
fn a_bad_schedule_is_refused_with_its_cause() {
    for (keys, cause) in [
        ("schedule = {}", "either `cron` or `every`"),
        ("schedule = { cron = '* * * * *', every = '1h' }", "either `cron` or `every`"),
        ("schedule = { every = '1h', zone = 'UTC' }", "goes with `cron`"),
        ("schedule.every = 0", "`every`"),
        ("schedule.cron = '61 * * * *'", "no cron pattern"),
        ("schedule.cron = '0 0 30 2 *'", "no day fits"),
        ("schedule = { cron = '@daily', zone = 'Paris' }", "the name of a time zone"),
        ("schedule.every = '1h'\nrun = 'once'", "takes no `run`"),
    ] {
        let error = Manifest::parse(&format!("[components.a]\nwasm = 'a.wasm'\n{keys}"), "/").unwrap_err().to_string();
        assert!(error.contains(cause), "{keys}: {error}");
    }
}
