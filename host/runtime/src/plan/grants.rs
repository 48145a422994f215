//! Which grants a component's imports call for.

use crate::manifest::Allow;
use crate::program::Program;

/// Imports that are of no use without a grant.
pub(crate) struct GrantHint {
    pub what: &'static str,
    pub keys: &'static [&'static str],
    pub example: &'static str,
    pub is_granted: fn(&Allow) -> bool,
    /// An interface, and a function in it that a language's runtime imports only if the program uses it.
    signs: &'static [(&'static str, &'static str)],
}

const NEEDS: [GrantHint; 3] = [
    GrantHint {
        what: "sockets",
        keys: &["allow.connect", "allow.bind"],
        example: r#"allow.connect = ["localhost:5432"]"#,
        is_granted: |allow| !allow.connect.is_empty() || !allow.bind.is_empty(),
        signs: &[
            ("wasi:sockets/tcp-create-socket", "create-tcp-socket"),
            ("wasi:sockets/udp-create-socket", "create-udp-socket"),
            ("wasi:sockets/types", "[static]tcp-socket.create"),
            ("wasi:sockets/types", "[static]udp-socket.create"),
        ],
    },
    GrantHint {
        what: "outgoing HTTP",
        keys: &["allow.http"],
        example: r#"allow.http = ["https://example.com"]"#,
        is_granted: |allow| !allow.http.is_empty(),
        signs: &[("wasi:http/outgoing-handler", "handle"), ("wasi:http/client", "send")],
    },
    GrantHint {
        what: "files",
        keys: &["allow.read", "allow.write"],
        example: r#"allow.read = { "/data" = "data" }"#,
        is_granted: |allow| !allow.read.is_empty() || !allow.write.is_empty(),
        signs: &[("wasi:filesystem/types", "[method]descriptor.open-at")],
    },
];

pub(crate) fn needs(program: &Program) -> impl Iterator<Item = &'static GrantHint> {
    let has = |(interface, function): &(&str, &str)| {
        program.imports.iter().any(|it| it.name.base() == *interface && it.functions.contains_key(*function))
    };
    NEEDS.iter().filter(move |need| need.signs.iter().any(has))
}
