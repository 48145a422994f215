//! examples/plugins.

use std::fs;
use std::process::Command;
use std::time::Duration;

use cotillion_test_support::http::Request;
use cotillion_test_support::{assert_contains, guests, json, project, repository};

use crate::scaffold::{start, succeed};

#[test]
fn each_customer_uploads_a_plugin_and_one_that_spins_harms_nobody_else() {
    let example = repository().join("examples/plugins");
    guests();
    succeed(&mut Command::new(example.join("build")));
    let project = project!();
    let project = project.clone().env("PORT", "0").env("SHOP_DATA", project.path("data"));
    let mut host = start(&project, example.join("system.toml").to_str().unwrap());
    let api = host.address("api");
    let show = |customer: &str| Request::get(api, &format!("/{customer}/plugin")).send().json();
    let order = |customer: &str| {
        Request::new("POST", api, &format!("/{customer}/orders")).body(r#"{"item":"coffee","quantity":10}"#)
    };

    let readme = fs::read_to_string(example.join("README.md")).unwrap();
    for (file, url) in readme.lines().filter_map(|line| line.strip_prefix("curl -T ")?.split_once(" localhost:8080")) {
        let upload = Request::new("PUT", api, url).body(fs::read(repository().join(file)).unwrap()).send();
        assert_eq!(upload.status, 202, "{}", upload.body);
        // The manifest's `limits.compile` bounds this.
        while !Request::get(api, url).send().json()["pending"].is_null() {
            std::thread::sleep(Duration::from_millis(100));
        }
        assert_eq!(Request::get(api, url).send().json()["sha256"], upload.json()["sha256"]);
    }

    let spinning = order("hooli").begin();
    assert_contains(readme, &[order("acme").send().expect_ok().trim()]);
    for (customer, discount) in [("globex", 2700), ("initech", 1), ("initech", 2), ("umbrella", 0)] {
        let answer = order(customer).send().json();
        assert_eq!([&answer["discount"], &answer["total"]], [discount, 9000 - discount]);
    }
    assert_eq!(spinning.wait().json()["discount"], 0);
    host.wait_event("component_failed discounts/hooli");
    assert_contains(show("hooli")["logs"].to_string(), &["thinking", "limits.call"]);
    assert_eq!(show("hooli")["failures"], 1);
    for (customer, logs) in [
        ("acme", json!(["10 of coffee"])),
        ("globex", json!(["3 free"])),
        ("initech", json!(["order 1: coffee", "order 2: coffee"])),
    ] {
        assert_eq!((&show(customer)["logs"], &show(customer)["failures"]), (&logs, &json!(0)));
    }
    assert_eq!(host.stop(), 0);

    let host = start(&project, example.join("system.toml").to_str().unwrap());
    let again = Request::new("POST", host.address("api"), "/acme/orders").body(r#"{"item":"coffee","quantity":10}"#);
    assert_eq!(again.send().json(), json!({ "discount": 800, "total": 7200, "sold": 14400 }));
}
