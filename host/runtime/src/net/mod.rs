//! What a component may reach on the network, and whom it trusts there.

mod grants;
mod resolver;
mod trust;
mod verifier;

pub(crate) use grants::{Network, Recent};
pub(crate) use resolver::Resolver;
pub(crate) use trust::{Trust, crypto, read_pem};

/// A native provider's way to its server.
pub(crate) struct Access {
    pub network: Network,
    pub resolver: Resolver,
    pub trust: Trust,
}
