//! `allow.connect`, `allow.bind` and `allow.http`: which names and addresses a guest may use.

use std::hash::Hash;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;

use indexmap::IndexSet;
use parking_lot::Mutex;

use crate::manifest::{Allow, HostPattern, NetGrant, OriginGrant, Scheme};

/// What `localhost` stands for. No resolver is asked.
pub(super) const LOCALHOST: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
const MAX_REMEMBERED: usize = 4096;

/// One component's network grants.
pub(crate) struct Network {
    connect: Grants,
    bind: Grants,
    http: Vec<OriginGrant>,
    admin_port: Arc<AtomicU16>,
}

struct Grants {
    patterns: Vec<NetGrant>,
    is_outgoing: bool,
    /// What granted names resolved to, each with the port of its grant.
    learned: Recent<(IpAddr, Option<u16>)>,
}

impl Network {
    pub fn new(allow: &Allow, admin_port: Arc<AtomicU16>) -> Self {
        let grants = |patterns: &[_], is_outgoing| Grants {
            patterns: patterns.to_vec(),
            is_outgoing,
            learned: Recent::default(),
        };
        Self {
            connect: grants(&allow.connect, true),
            bind: grants(&allow.bind, false),
            http: allow.http.clone(),
            admin_port,
        }
    }

    pub fn may_look_up(&self, name: &str) -> bool {
        self.connect.patterns.iter().chain(&self.bind.patterns).any(|grant| grant.matches_name(name))
    }

    /// Extends each grant that covers `name` to these addresses.
    pub fn learn(&self, name: &str, addresses: &[IpAddr]) {
        for grants in [&self.connect, &self.bind] {
            for ip in addresses {
                let named = grants.that_can_reach(*ip).filter(|grant| grant.matches_name(name));
                named.for_each(|grant| grants.learned.insert((*ip, grant.port)));
            }
        }
    }

    /// `host` is as in a URL, with brackets around IPv6. A name must pass again with each address that it has `resolved` to.
    pub fn may_request(&self, scheme: Scheme, host: &str, port: u16, resolved: Option<IpAddr>) -> bool {
        let literal = host.trim_matches(['[', ']']).parse().ok();
        let is_localhost = literal.is_some_and(|ip| LOCALHOST.contains(&ip));
        let grants = self.http.iter().filter(|it| literal.or(resolved).is_none_or(|ip| can_reach(&it.authority, ip)));
        grants.filter(|grant| self.covers_port(grant.authority.port, port)).any(|grant| {
            grant.matches(scheme, host, Some(port)) || (is_localhost && grant.matches(scheme, "localhost", Some(port)))
        })
    }

    pub fn may_connect(&self, address: SocketAddr) -> bool {
        self.covers(&self.connect, address)
    }

    pub fn may_bind(&self, address: SocketAddr) -> bool {
        self.covers(&self.bind, address)
    }

    pub fn only_serves(&self) -> bool {
        self.connect.patterns.is_empty() && !self.bind.patterns.is_empty()
    }

    fn covers(&self, grants: &Grants, address: SocketAddr) -> bool {
        let ip = address.ip().to_canonical();
        grants.that_can_reach(ip).filter(|grant| self.covers_port(grant.port, address.port())).any(|grant| {
            grant.host.matches_ip(ip)
                || (LOCALHOST.contains(&ip) && grant.matches_name("localhost"))
                || grants.learned.contains(&(ip, grant.port))
        })
    }

    /// The admin port must be named. It is told by its number alone, as the host may have any number of addresses.
    fn covers_port(&self, granted: Option<u16>, port: u16) -> bool {
        granted.map_or_else(|| port == 0 || port != self.admin_port.load(Relaxed), |granted| granted == port)
    }
}

impl Grants {
    fn that_can_reach(&self, ip: IpAddr) -> impl Iterator<Item = &NetGrant> {
        self.patterns.iter().filter(move |grant| !self.is_outgoing || can_reach(grant, ip))
    }
}

/// A bare `*` leaves out this machine, and link-local addresses, where clouds keep their credentials.
fn can_reach(grant: &NetGrant, ip: IpAddr) -> bool {
    let is_local = match ip.to_canonical() {
        IpAddr::V4(ip) => ip.is_loopback() || ip.is_link_local() || ip.is_unspecified(),
        IpAddr::V6(ip) => ip.is_loopback() || ip.is_unicast_link_local() || ip.is_unspecified(),
    };
    !(is_local && grant.host == HostPattern::Any) && (!grant.is_public_only || is_public(ip))
}

/// Whether the address is outside every block that IANA keeps for a local or special use.
fn is_public(ip: IpAddr) -> bool {
    match ip.to_canonical() {
        IpAddr::V4(ip) => {
            let is_special =
                matches!(ip.octets(), [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]);
            !(is_special || ip.is_private() || ip.is_loopback() || ip.is_link_local())
        }
        // NAT64 and 6to4 lead to the IPv4 address that they hold.
        IpAddr::V6(ip) => match ip.segments() {
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(Ipv4Addr::from(u32::from(high) << 16 | u32::from(low)).into())
            }
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

/// A set that forgets its older half when it is full.
pub(crate) struct Recent<T>(Mutex<IndexSet<T>>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Hash + Eq> Recent<T> {
    pub fn insert(&self, item: T) {
        let mut items = self.0.lock();
        items.shift_remove(&item);
        if items.len() == MAX_REMEMBERED {
            items.drain(..MAX_REMEMBERED / 2);
        }
        items.insert(item);
    }

    pub fn contains(&self, item: &T) -> bool {
        self.0.lock().contains(item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn network(connect: &[&str]) -> Network {
        let mut allow = Allow::default();
        allow.connect = connect.iter().map(|grant| grant.parse().unwrap()).collect();
        Network::new(&allow, Arc::new(AtomicU16::new(9090)))
    }

    fn connects(network: &Network, address: &str) -> bool {
        network.may_connect(address.parse().unwrap())
    }

    #[test]
    fn a_learned_address_has_only_the_port_of_the_name_that_gave_it() {
        let network = network(&["db.test:5432", "cache.test:6379"]);
        assert!(!connects(&network, "192.0.2.1:5432"));
        network.learn("db.test", &["192.0.2.1".parse().unwrap()]);
        assert!(connects(&network, "192.0.2.1:5432"));
        assert!(!connects(&network, "192.0.2.1:6379"));
        assert!(!network.covers(&network.bind, "192.0.2.1:5432".parse().unwrap()));
    }

    #[test]
    fn a_name_with_any_port_does_not_lead_to_the_admin_port() {
        let network = network(&["*.test:*", "other.test:9091"]);
        network.learn("self.test", &LOCALHOST);
        assert!(connects(&network, "127.0.0.1:9089"));
        assert!(!connects(&network, "127.0.0.1:9090"));
    }

    #[test]
    fn a_bare_star_covers_no_local_address_unless_another_grant_names_it() {
        let mut allow = Allow::default();
        (allow.connect, allow.bind) = (vec!["*:*".parse().unwrap()], vec!["*:*".parse().unwrap()]);
        allow.http = vec!["http://*".parse().unwrap()];
        let star = Network::new(&allow, Arc::default());
        let local =
            ["127.0.0.1", "127.8.8.8", "0.0.0.0", "169.254.0.1", "[::1]", "[::]", "[fe80::1]", "[::ffff:127.0.0.1]"];
        for (host, is_covered) in
            local.map(|it| (it, false)).into_iter().chain([("192.0.2.1", true), ("10.0.0.1", true)])
        {
            let address: SocketAddr = format!("{host}:80").parse().unwrap();
            star.learn("any.test", &[address.ip()]);
            assert_eq!(star.covers(&star.connect, address), is_covered, "{host}");
            assert_eq!(star.may_request(Scheme::Http, host, 80, None), is_covered, "{host}");
            assert_eq!(star.may_request(Scheme::Http, "any.test", 80, Some(address.ip())), is_covered, "{host}");
            assert!(star.covers(&star.bind, address), "{host}");
        }
        let named = network(&["*:*", "localhost:80", "169.254.0.0/16:80"]);
        assert!(connects(&named, "127.0.0.1:80") && connects(&named, "169.254.0.1:80"));
        assert!(!connects(&named, "127.0.0.1:81"));
    }

    #[test]
    fn in_a_set_a_star_covers_only_public_addresses_whatever_a_name_resolves_to() {
        let mut allow = Allow::default();
        (allow.connect, allow.http) = (vec!["*.test:*".parse().unwrap()], vec!["http://*.test".parse().unwrap()]);
        (allow.connect[0].is_public_only, allow.http[0].authority.is_public_only) = (true, true);
        let network = Network::new(&allow, Arc::default());
        let local = "127.0.0.1 10.1.2.3 172.16.0.1 192.168.1.1 169.254.0.1 100.100.0.1 0.1.2.3 255.255.255.255 \
                     ::1 fd00::1 fe80::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:7f00:1::1";
        let public = "192.0.2.1 172.32.0.1 2001:db8::1 64:ff9b::c000:201";
        for (addresses, is_covered) in [(local, false), (public, true)] {
            for ip in addresses.split_whitespace().map(|ip| ip.parse().unwrap()) {
                network.learn("a.test", &[ip]);
                assert_eq!(network.covers(&network.connect, SocketAddr::new(ip, 80)), is_covered, "{ip}");
                assert_eq!(network.may_request(Scheme::Http, "a.test", 80, Some(ip)), is_covered, "{ip}");
            }
        }
    }

    #[test]
    fn what_is_in_use_outlasts_a_flood_of_other_addresses() {
        let recent = Recent::default();
        for item in 1..3 * MAX_REMEMBERED {
            recent.insert(item);
            if item % 1000 == 0 {
                recent.insert(0);
            }
        }
        assert!(recent.contains(&0) && !recent.contains(&1));
        assert!(recent.0.lock().len() <= MAX_REMEMBERED);
    }
}
