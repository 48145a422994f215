//! The signals that `[shutdown]` may name.

use rustix::process::Signal as Raw;

use crate::diagnostic::Result;
use crate::parse::{Node, Value};
use crate::shape::Shape;

/// A signal that `[shutdown]` may name.
#[derive(Clone, Copy, Debug, derive_more::Display, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[display("{}", self.name())]
#[non_exhaustive]
pub enum Signal {
    /// `SIGTERM`.
    Term,
    /// `SIGINT`.
    Int,
    /// `SIGHUP`, which reloads unless `[shutdown]` names it.
    Hup,
    /// `SIGQUIT`.
    Quit,
    /// `SIGUSR1`.
    Usr1,
    /// `SIGUSR2`.
    Usr2,
}

/// The rows are in the order of the variants, which index them.
const SIGNALS: [(Signal, &str, Raw); 6] = [
    (Signal::Term, "SIGTERM", Raw::TERM),
    (Signal::Int, "SIGINT", Raw::INT),
    (Signal::Hup, "SIGHUP", Raw::HUP),
    (Signal::Quit, "SIGQUIT", Raw::QUIT),
    (Signal::Usr1, "SIGUSR1", Raw::USR1),
    (Signal::Usr2, "SIGUSR2", Raw::USR2),
];

impl Signal {
    /// Such as `SIGTERM`.
    pub fn name(self) -> &'static str {
        SIGNALS[self as usize].1
    }

    /// Its number on this platform.
    pub fn number(self) -> i32 {
        SIGNALS[self as usize].2.as_raw()
    }
}

impl Value for Signal {
    const SHAPE: Shape = Shape::Text;

    fn read(node: &Node<'_>) -> Result<Self> {
        let is_named = |name: &str, word: &str| [name, &name["SIG".len()..]].contains(&&*word.to_ascii_uppercase());
        node.one_of(&SIGNALS.map(|(signal, name, _)| (name, signal)), is_named)
    }
}
