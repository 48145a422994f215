//! Both providers over TLS, with certificates that the test issues.

use cotillion_test_support::{assert_contains, free_port};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::app::{manifest, order_and_ship, web_app};
use crate::probe::{alone, assert_starts, start_error};
use crate::servers::{Postgres, Redis};

/// A server's certificate and key, and the certificate of the authority that issued them.
struct Identity {
    authority: String,
    certificate: String,
    key: String,
}

impl Identity {
    fn issue(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "test authority");
        let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
        Identity { authority: authority.pem(), certificate: certificate.pem(), key: key.serialize_pem() }
    }
}

#[test]
fn the_web_app_reaches_a_postgres_that_requires_tls_and_refuses_a_wrong_certificate() {
    let identity = Identity::issue("localhost");
    let postgres = Postgres::with(
        &[("cert", &identity.certificate), ("key", &identity.key), ("rules", "hostssl all all all scram-sha-256\n")],
        &["--ssl=on", "--ssl_cert_file=@/cert", "--ssl_key_file=@/key", "--hba_file=@/rules"],
    );
    let redis = Redis::new();
    let app = |host: &str, mode: &str, authority: Option<&str>| {
        let address = format!("{host}:{}", postgres.port);
        let url = format!("postgres://app:app-password@{address}/postgres?sslmode={mode}");
        let app = web_app(&postgres, &redis).env("DATABASE_URL", url).env("DATABASE_ADDRESS", address);
        if let Some(authority) = authority {
            let table = "[components.postgres]\n";
            app.write("ca.pem", authority).manifest(&manifest().replace(table, &format!("{table}tls.ca = 'ca.pem'\n")));
        }
        app
    };
    let trusted = Some(identity.authority.as_str());

    let mut host = app("localhost", "require", trusted).start();
    order_and_ship(&host, "a sealed letter");
    let secured = "select count(*) from pg_stat_ssl join pg_stat_activity using (pid) where ssl and application_name = 'postgres'";
    assert_eq!(postgres.sql(secured), "4");
    assert_eq!(host.stop(), 0);
    assert_starts(&app("localhost", "prefer", trusted));
    assert_starts(&app("localhost", "require&channel_binding=require", trusted));

    let impostor = Identity::issue("localhost").authority;
    for wrong in [
        app("localhost", "require", Some(&impostor)),
        app("localhost", "prefer", None),
        app("127.0.0.1", "verify-full", trusted),
    ] {
        assert_contains(start_error(&wrong), &["TLS handshake failed", "invalid peer certificate"]);
    }
    assert_contains(start_error(&app("localhost", "disable", trusted)), &["28000"]);
}

#[test]
fn rediss_verifies_the_server() {
    let (identity, port) = (Identity::issue("127.0.0.1"), free_port());
    let options = format!("--port 0 --tls-port {port} --tls-cert-file cert --tls-key-file key --tls-auth-clients no");
    let files = [("cert", identity.certificate.as_str()), ("key", &identity.key)];
    let redis = Redis::with(port, &files, &options.split(' ').collect::<Vec<_>>());
    let client = |keys| alone("redis", &format!("rediss://{}", redis.address()), &redis.address(), keys);

    assert_starts(client("tls.ca = 'ca.pem'").write("ca.pem", &identity.authority));
    assert_contains(start_error(&client("")), &["invalid peer certificate", "tls.ca"]);
}
