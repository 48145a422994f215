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
    succeed(Command::new(example.join("certificate")).arg(project.path("data/tls")));
    let (manifest, trusted) = (example.join("system.toml"), project.read("data/tls/site.pem"));
    let mut host = start(&project, manifest.to_str().unwrap());
    let address = host.address("web");
    let request = |method, path: &str| Request::new(method, address, path).tls(&trusted).http2(true);
    let show = |customer: &str| request("GET", &format!("/{customer}/plugin")).send().json();
    let order =
        |customer: &str| request("POST", &format!("/{customer}/orders")).body(r#"{"item":"coffee","quantity":10}"#);

    let readme = fs::read_to_string(example.join("README.md")).unwrap();
    for (file, url) in
        readme.lines().filter_map(|line| line.strip_prefix("curl -T ")?.split_once(" https://localhost:8443"))
    {
        let upload = request("PUT", url).body(fs::read(repository().join(file)).unwrap()).send();
        assert_eq!(upload.status, 202, "{}", upload.body);
        // The manifest's `limits.compile` bounds this.
        while !request("GET", url).send().json()["pending"].is_null() {
            std::thread::sleep(Duration::from_millis(100));
        }
        assert_eq!(request("GET", url).send().json()["sha256"], upload.json()["sha256"]);
    }

    let spinning = order("hooli").begin();
    assert_contains(&readme, &[order("acme").send().expect_ok().trim()]);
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
    assert_contains(&readme, &[request("GET", "/pages/acme").send().expect_ok().trim()]);
    assert_eq!(request("GET", "/pages/globex").send().status, 404);
    succeed(&mut project.command(&["ctl", "-f", manifest.to_str().unwrap(), "run", "report"]));
    host.wait_log("acme has sold 7200");
    assert_eq!(host.stop(), 0);

    let report = project.output(&["run", manifest.to_str().unwrap(), "--job", "report"]);
    assert_contains(report.stderr, &["acme has sold 7200", "initech has sold 17997"]);
}
