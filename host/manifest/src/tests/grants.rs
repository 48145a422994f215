use super::*;

fn grant(text: &str) -> NetGrant {
    text.parse().unwrap()
}

fn covers(grant: &NetGrant, address: &str) -> bool {
    let address: std::net::SocketAddr = address.parse().unwrap();
    grant.matches_port(address.port()) && grant.host.matches_ip(address.ip())
}

#[test]
fn a_name_covers_itself_and_no_address() {
    let grant = grant("DB.example.com.:5432");
    assert!(grant.matches_name("db.example.com") && grant.matches_name("Db.Example.Com."));
    assert!(!grant.matches_name("a.db.example.com") && !grant.matches_name("db.example.com.evil.test"));
    assert!(grant.matches_port(5432) && !grant.matches_port(5433));
    assert!(!covers(&grant, "127.0.0.1:5432"));
}

#[test]
fn a_wildcard_covers_whole_labels_below_its_parent() {
    let grant = grant("*.example.com:*");
    assert!(grant.matches_name("a.example.com") && grant.matches_name("a.b.example.com"));
    for name in ["example.com", "badexample.com", ".example.com", "evil.test\0.example.com", "evil.test/.example.com"] {
        assert!(!grant.matches_name(name), "{name:?}");
    }
}

#[test]
fn addresses_and_blocks_cover_what_they_hold() {
    for (pattern, address, covered) in [
        ("10.0.0.0/8:*", "10.9.8.7:1", true),
        ("10.0.0.0/8:*", "11.0.0.1:1", false),
        ("10.0.0.0/8:*", "[::ffff:10.0.0.1]:1", true),
        ("[::]/0:*", "[::ffff:10.0.0.1]:1", false),
        ("[::1]:5432", "[::1]:5432", true),
        ("[::1]:5432", "127.0.0.1:5432", false),
        ("127.0.0.1:80", "127.0.0.1:81", false),
        ("*:443", "[2001:db8::1]:443", true),
    ] {
        assert_eq!(covers(&grant(pattern), address), covered, "{pattern} {address}");
    }
}

#[test]
fn malformed_grants_are_refused() {
    for text in [
        "",
        "db",
        ":80",
        "db:",
        "db:65536",
        "::1:80",
        "[::1]",
        "127.1:80",
        "0x7f:80",
        "a*.b:1",
        "*.:1",
        "10.0.0.0/33:1",
        "tcp://db:1",
    ] {
        assert!(text.parse::<NetGrant>().is_err(), "{text}");
    }
    for text in
        ["example.com", "ftp://a", "https://a/path", "https://u:p@a", "https://a?q", "http://10.0.0.1/8", "https://"]
    {
        assert!(text.parse::<OriginGrant>().is_err(), "{text}");
    }
}

#[test]
fn an_origin_has_its_schemes_port_by_default() {
    let origin: OriginGrant = "HTTPS://*.Example.com/".parse().unwrap();
    assert_eq!(origin.to_string(), "https://*.example.com");
    assert!(
        origin.matches(Scheme::Https, "a.example.com", None)
            && origin.matches(Scheme::Https, "a.example.com", Some(443))
    );
    assert!(
        !origin.matches(Scheme::Https, "a.example.com", Some(8443))
            && !origin.matches(Scheme::Http, "a.example.com", Some(443))
    );
    assert!("http://[::1]".parse::<OriginGrant>().unwrap().matches(Scheme::Http, "[::1]", None));
}
