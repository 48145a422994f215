//! `new --wit` in every language, and what crosses a link in Python and on the light JavaScript engine.

use std::fs;

use cotillion_test_support::{Host, assert_contains, repository};

use crate::scaffold::{Scaffold, start};

const MANIFEST: &str = "
    admin.control = 'control.sock'
    [components.prices]
    wasm = 'prices.wasm'
    [plugins.hooks]
    folder = 'plugins'
    exports = ['acme:shop/hook']
    uses = ['prices']
    imports = ['acme:shop/prices']
    limits.compile = '10m'
    [components.user]
    wasm = 'user.wasm'
    uses = ['counters']
    [components.counters]
    wasm = 'app/app.wasm'
    uses = ['prices']
    [system]
    order = ['prices', 'hooks', 'counters', 'user']
";

fn stubs_pass_their_test(language: &'static str, world: &str) -> Scaffold {
    let wit = repository().join("tests/languages/wit");
    let scaffold = Scaffold::with(language, &["--wit", wit.to_str().unwrap(), "--world", world]);
    let test = scaffold.project.command_under(&["bash", "-c", "COTILLION_HOST=$0 app/test.sh"], &[]);
    let (passed, output) = scaffold.try_run(test);
    assert!(passed, "{output}");
    assert_eq!(output.matches("\nok: ").count(), if world == "plugin" { 7 } else { 2 }, "{output}");
    scaffold
}

#[test]
fn stubs_in_compiled_languages() {
    for language in ["rust", "c", "go"] {
        stubs_pass_their_test(language, "plugin");
    }
}

#[test]
fn stubs_in_typescript() {
    let scaffold = stubs_pass_their_test("typescript", "plugin");
    assert!(scaffold.project.path("app/app.wasm").metadata().unwrap().len() < 3 << 20);
}

#[test]
fn python() {
    mistakes_are_exceptions("python", "py", "ValueError: no luck");
}

#[test]
fn javascript() {
    let host = mistakes_are_exceptions("javascript", "js", "RangeError: no luck");
    host.wait_log("small globals { url: 'http://xn--bcher-kva.example/a?b=1' } 2 YQ==");
    assert_contains(host.wait_log("Response is not defined"), &["full engine", "package.json"]);
    call(&host, "counters notify").unwrap();
    let [one, other] =
        [1, 2].map(|nth| host.wait_nth_log("random ", nth).rsplitn(3, ' ').map(String::from).collect::<Vec<_>>());
    assert!(one[0] != other[0] && one[1] != other[1], "two instances gave {one:?} and {other:?}");
}

fn call(host: &Host, words: &str) -> Result<String, String> {
    let outcome = host.project().output(&Vec::from_iter(["ctl", "call"].into_iter().chain(words.split(' '))));
    if outcome.code == 0 { Ok(outcome.stdout.trim().to_owned()) } else { Err(outcome.stderr) }
}

fn mistakes_are_exceptions(language: &'static str, extension: &str, exception: &str) -> Host {
    let (scaffold, prices) = (stubs_pass_their_test(language, "plugin"), stubs_pass_their_test("rust", "application"));
    let (project, probes) = (&scaffold.project, repository().join("tests/languages/probes"));
    project.write(format!("app/app.{extension}"), fs::read(probes.join(format!("plugin.{extension}"))).unwrap());
    project.write(
        "app/wit/world.wit",
        project.read("app/wit/world.wit").replace('}', "export acme:shop/counters@1.2.0; }"),
    );
    scaffold.build();
    project.write("prices.wasm", fs::read(prices.project.path("app/app.wasm")).unwrap());
    project.write("plugins/acme.wasm", fs::read(project.path("app/app.wasm")).unwrap());
    project.copy_guest("counting", "user.wasm").manifest(MANIFEST);
    let host = start(project, "system.toml");
    let acme = |words: &str| call(&host, &format!("hooks/acme {words}"));
    let order = |id: i32| format!("{{id:{id},lines:[],level:gold,note:some(none)}}");

    assert_eq!(acme("notify").unwrap(), "");
    assert_eq!(acme(&format!("discount {}", order(7))).unwrap(), "7");
    assert_eq!(acme("split [195,169] [1,-4]").unwrap(), r#"([0.5, -2], "é")"#);
    let line = r#"some({sku: "tea", count: 3, price: 18446744073709551615})"#;
    assert_eq!(acme(r#"find [("tea",18446744073709551615)] 3"#).unwrap(), line);

    assert_contains(acme(&format!("discount {}", order(1))).unwrap_err(), &[exception]);
    assert_contains(acme(&format!("discount {}", order(-1))).unwrap_err(), &["discount: the result must be", "u32"]);
    assert_contains(acme(r#"find [("tea",1)] none"#).unwrap_err(), &["the result.count must be"]);
    assert_eq!(acme(&format!(r#"quote-for {} "tea" true"#, order(0))).unwrap(), r#"err(unknown-item("tea"))"#);
    acme(&format!("quote-for {} none true", order(0))).unwrap_err();
    host.wait_log("the error.val");
    assert_eq!(acme("check {}").unwrap(), "err");
    assert_contains(acme("version true").unwrap(), &["reserve: days must be", "count", "reserve: otherwise must be"]);

    // It adds 2 to 5, then takes away too much, and then adds that back.
    assert_contains(call(&host, "user count").unwrap(), &["Ok(7), Err(", "the result must be", "Ok(7)"]);

    assert_eq!(acme("version false").unwrap(), r#""1 calls""#, "the instance lives on");
    assert_contains(project.output(&["ctl", "plugin", "logs", "hooks/acme"]).stdout, &[exception, "discount"]);
    assert_eq!(host.names("component_failed"), [""; 0]);
    host
}
