//! Each bad manifest beside the exact error that it gives, in `snapshots/`.

use super::*;

fn golden(name: &str, prefix: &str, cases: &[&str]) {
    let pages: Vec<_> = (cases.iter())
        .map(|case| {
            let error = refusal(&format!("{prefix}{case}\n"));
            assert!(!error.contains("hunter2"), "{error}");
            format!("{case}\n--------\n{error}\n")
        })
        .collect();
    insta::assert_snapshot!(name, pages.join("\n========\n"));
}

const A: &str = "[components.a]\nwasm = \"a.wasm\"\n";

#[test]
fn syntax() {
    golden(
        "syntax",
        A,
        &[
            "timeouts = 30s",
            "timeouts =\u{a0}\"30s\"",
            "timeouts = “30s”",
            "```",
            "wasm = \"b.wasm\"",
            "[components.a]",
            "[components.b",
            "config = { password = \"hunter2 }",
            "config.password = hunter2",
            "args = [\n  \"--key=hunter2\" \"x\",\n]",
            "[components.a.env]\nlisten = \"hunter2\\q\"",
        ],
    );
}

#[test]
fn keys() {
    golden(
        "keys",
        A,
        &[
            "on_failure = \"exit\"",
            "timeout = 5\nlimits.memroy = 1",
            "memory = \"1GiB\"",
            "confg = { password = \"hunter2\" }",
            "config.db.password = \"hunter2\"",
            "[component.b]",
            "uses = \"db\"",
            "env = [\"KEY=hunter2\"]",
            "allow.read = [\"data\"]",
            "[components.b]",
            "[components.admin]",
            "[components.\"\"]",
            "[components.\"a\\nb\"]",
        ],
    );
}

#[test]
fn values() {
    golden(
        "values",
        A,
        &[
            "timeouts = 0",
            "timeouts = { start = \"soon\" }",
            "limits.memory = 256",
            "limits.memory = \"lots\"",
            "instances = 0",
            "critical = \"no\"",
            "listen = 8080",
            "sha256 = \"abc\"",
            "on-failure = \"retry\"",
            "restart = { within = \"1m\" }",
            "restart = { backoff = \"2s\", max-backoff = \"1s\" }",
            "config = { a = \"hunter2\", b = \"${UNSET}\" }",
            "config.a = \"hunter2${\"",
            "config.a = \"${hunter2!}\"",
            "config.a = \"${A:-${B}}\"",
            "config.a = [\"hunter2\"]",
            "config.a = { file = \"absent\" }",
            "env.\"A=B\" = 1",
            "allow.connect = [\"${URL}\", \"db\"]",
            "allow.http = [\"https://example.com/v1\"]",
            "allow.read = { data = \"/data\" }",
            "allow.read = { \"/d\" = \"a\" }\nallow.write = { \"/d/\" = \"b\" }",
            "[components.b]\nwasm = \"https://example.com/b.wasm\"",
            "[shutdown]\ndrain-timeout = 0\nhooks-timeout = \"0s\"",
            "[shutdown]\nexit-on = [\"SIGKILL\"]",
            "[shutdown]\nexit-on = [\"SIGINT\"]\nstop-on = [\"SIGINT\"]",
        ],
    );
}

#[test]
fn relations() {
    golden(
        "relations",
        &tables(["db", "api"]),
        &[
            "[system]\norder = \"db\"",
            "[system]\norder = [\"db\", \"apy\"]",
            "[system]\norder = [\"db\", [\"api\", \"db\"]]",
            "[system]\norder = [\"db\"]",
            "[system]\norder = [\"db\", \"api\", 3]",
            "uses = [\"bd\", \"api\"]",
            "uses = [\"db\"]\n[system]\norder = [\"api\", \"db\"]",
            "uses = [\"db\"]\n[system]\norder = [[\"db\", \"api\"]]",
            "uses = []\nlinks = { \"acme:db/sql\" = \"db\" }",
            "links = { \"acme:db/sql\" = \"db\" }\n[components.db.allow]\nconnect = [\"db:5432\"]",
            "listen = \"127.0.0.1:80\"\n[admin]\nlisten = \"localhost:80\"",
        ],
    );
}

#[test]
fn a_later_phase_points_at_the_key_or_else_the_table() {
    let manifest = parse(&format!("{A}limits.call = 5\n"));
    let lines = ["wasm", "limits.call", "limits.queue", "listen"].map(|key| manifest.diagnostic("a", key, "no").line());
    assert_eq!(lines, [2, 3, 3, 1].map(Some));
}

#[test]
fn a_flood_of_errors_is_cut_short() {
    let errors = (0..25).map(|n| Diagnostic::new(n.to_string()));
    assert!(Diagnostic::merge(errors).unwrap().to_string().ends_with("error: 19\n\nand 5 more"));
    let text: String = (0..5000).map(|n| format!("key{n} = 1\n")).collect();
    assert_eq!(refusal(&text).matches("error:").count(), 20);
}
