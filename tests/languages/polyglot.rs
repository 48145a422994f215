use std::process::Command;

use cotillion_test_support::http::Request;
use cotillion_test_support::{assert_contains, guests, project, repository};

use crate::scaffold::{start, succeed, turn};
use crate::servers::Redis;

#[test]
fn a_note_passes_through_all_five_languages() {
    let example = repository().join("examples/polyglot");
    guests();
    let native = turn("native");
    succeed(Command::new(example.join("build")).arg(env!("CARGO_BIN_EXE_cotillion-host")));
    drop(native);

    let redis = Redis::new();
    let project = project!().env("PORT", "0").env("REDIS_URL", redis.url()).env("REDIS_ADDRESS", redis.address());
    let manifest = example.join("system.toml");
    let mut host = start(&project, manifest.to_str().unwrap());
    let post = |text: &'static str| Request::new("POST", host.address("web"), "/notes").body(text).send();

    // The check value of CRC-32 is that of these nine digits.
    assert_eq!(post("123456789").body, "/notes/123456789-cbf43926\n");
    let readme = std::fs::read_to_string(example.join("README.md")).unwrap();
    assert_contains(readme, &[post("Hello, five languages").body.trim()]);

    let added = post("Thé <b>bold</b> & the brave");
    assert_eq!(added.status, 201);
    let location = added.headers["location"].to_str().unwrap();
    for reads in ["<p>Reads: 1</p>", "<p>Reads: 2</p>"] {
        let page = host.get("web", location).expect_ok();
        assert_contains(page, &["<title>A note</title>", "<p>Thé &lt;b&gt;bold&lt;/b&gt; &amp; the brave</p>", reads]);
    }
    assert_eq!(post(" ").status, 400);
    assert_eq!(host.get("web", "/notes/absent").status, 404);

    assert_eq!(host.stop(), 0);
    let stopped = host.names("component_stop_succeeded");
    assert_eq!(stopped.len(), 6);
    assert_eq!(stopped[..2], ["web", "notes"]);
}
