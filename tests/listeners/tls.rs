//! HTTPS, with certificates that the test issues.

use std::process::Command;

use cotillion_test_support::{assert_contains, eventually};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::*;

pub const TLS: &str = "tls = { cert = 'site.pem', key = 'site.key' }\n";

/// Writes a new chain of two, and its key. Returns the root that a client must trust.
pub fn issue(project: &Project) -> String {
    let authority = |name: String| {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        params
    };
    let key = || KeyPair::generate().unwrap();
    let root = CertifiedIssuer::self_signed(authority("root".to_owned()), key()).unwrap();
    let (middle, own_key) = (CertifiedIssuer::signed_by(authority("middle".to_owned()), key(), &root).unwrap(), key());
    let own = CertificateParams::new(["localhost".to_owned()]).unwrap().signed_by(&own_key, &middle).unwrap();
    project.write("site.pem", own.pem() + &middle.pem()).write("site.key", own_key.serialize_pem());
    root.pem()
}

#[test]
fn both_versions_of_http_are_served_beside_handshakes_that_never_end() {
    let project = system(&format!("{TLS}{BOTH}"));
    let root = issue(&project);
    let mut host = project.start();
    host.wait_log("web: listening on https://");
    let mut slow: Vec<_> = (0..50).map(|_| Peer::connect(host.address("web"))).collect();
    slow.iter_mut().step_by(2).for_each(|peer| peer.send(b"\x16\x03\x01\x02\x00\x01"));
    for (path, is_http2) in every_way() {
        let request = |text| script(&host, "POST", path, text).tls(&root).http2(is_http2).host("localhost:1");
        assert_eq!(request("origin").send().expect_ok(), "https://localhost:1");
        assert_eq!(request("send $(bytes 3000000)").send().expect_ok().len(), 3_000_000);
        assert!(request("send part; abandon").try_send().is_err());
    }
    assert!(script(&host, "GET", "/a", "say").try_send().is_err());
    assert_eq!(host.stop(), 0);
}

#[test]
fn a_renewed_certificate_is_taken_up_and_half_of_one_is_not() {
    let project = system(&format!("{TLS}{BOTH}"));
    let (old, old_key) = (issue(&project), project.read("site.key"));
    let host = project.start();
    let works = |root: &str| script(&host, "GET", "/a", "say").tls(root).try_send().is_ok();

    let scratch = project!();
    let new = issue(&scratch);
    project.write("site.pem", scratch.read("site.pem"));
    eventually("the warning", || {
        (works(&old) && host.log().contains("the old certificate stays in use")).then_some(())
    });
    assert!(works(&old) && project.read("site.key") == old_key);
    assert_contains(project.output(&["ctl", "reload"]).stderr, &["is not that of the first certificate"]);

    project.write("site.key", scratch.read("site.key"));
    eventually("the new certificate", || works(&new).then_some(()));
    assert!(!works(&old));
}

#[test]
fn the_usual_forms_of_a_key_are_read_and_a_bad_file_is_named() {
    let project = system(&format!("{TLS}{BOTH}"));
    let openssl = |line: &str| {
        let output = Command::new("openssl").args(line.split(' ')).current_dir(project.path("")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    for (make, label) in [
        ("genrsa -traditional -out site.key 2048", "RSA PRIVATE KEY"),
        ("ecparam -genkey -name prime256v1 -out site.key", "EC PRIVATE KEY"),
        ("genpkey -algorithm ed25519 -out site.key", "BEGIN PRIVATE KEY"),
    ] {
        openssl(make);
        openssl("req -x509 -key site.key -subj /CN=localhost -out site.pem");
        // One file for both, as saved on Windows.
        let both =
            format!("\u{feff}{}{}", project.read("site.key").trim(), project.read("site.pem")).replace('\n', "\r\n");
        assert_contains(&both, &[label]);
        assert_eq!(project.write("site.pem", &both).write("site.key", &both).output(&["check"]).code, 0, "{label}");
    }
    openssl("genpkey -algorithm ed25519 -aes256 -pass pass:word -out locked.key");
    for (file, content, cause) in [
        ("site.key", project.read("locked.key"), "has a passphrase"),
        ("site.key", String::new(), "site.key holds no private key"),
        ("site.pem", "<html>".to_owned(), "site.pem holds no whole certificate"),
    ] {
        assert_contains(project.write(file, content).output(&["check"]).stderr, &[cause]);
    }
    assert_eq!(project.output(&["check", "--skip-secrets"]).code, 0);
}
