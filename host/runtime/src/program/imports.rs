//! What a component takes from the host, and what from other components.

use std::borrow::Cow;

use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, Linker, ResourceType};

use super::Interface;
use crate::instance::State;
use crate::manifest::Allow;
use crate::{call, sandbox};

/// No component may stand in for these, so none can call another's `stop` or `run`.
const HOST_PACKAGES: [&str; 10] = [
    "cotillion:lifecycle",
    "cotillion:lifecycle-async",
    "wasi:cli",
    "wasi:clocks",
    "wasi:filesystem",
    "wasi:http",
    "wasi:io",
    "wasi:random",
    "wasi:sockets",
    "wasi:tls",
];

/// Imports that are of no use without a grant.
pub(crate) struct Need {
    pub what: &'static str,
    pub keys: &'static [&'static str],
    pub example: &'static str,
    pub is_granted: fn(&Allow) -> bool,
    /// An interface, and a function in it that a language's runtime imports only if the program uses it.
    signs: &'static [(&'static str, &'static str)],
}

const NEEDS: [Need; 3] = [
    Need {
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
    Need {
        what: "outgoing HTTP",
        keys: &["allow.http"],
        example: r#"allow.http = ["https://example.com"]"#,
        is_granted: |allow| !allow.http.is_empty(),
        signs: &[("wasi:http/outgoing-handler", "handle"), ("wasi:http/client", "send")],
    },
    Need {
        what: "files",
        keys: &["allow.read", "allow.write"],
        example: r#"allow.read = { "/data" = "data" }"#,
        is_granted: |allow| !allow.read.is_empty() || !allow.write.is_empty(),
        signs: &[("wasi:filesystem/types", "[method]descriptor.open-at")],
    },
];

pub(crate) struct Imports {
    pub from_host: Vec<Interface>,
    /// Their functions are numbered together, as the slots of a [`Wiring`](crate::version::Wiring).
    pub linked: Vec<Interface>,
}

impl Imports {
    /// The error completes a sentence that begins with the component's file.
    pub(super) fn of(component: &Component) -> Result<Self, String> {
        let (engine, ty) = (component.engine(), component.component_type());
        let is_loose =
            |item: &ComponentItem| !matches!(item, ComponentItem::ComponentInstance(_) | ComponentItem::Type(_));
        if let Some((name, _)) = ty.imports(engine).find(|(_, item)| is_loose(&item.ty) && !is_alias(&item.ty)) {
            return Err(format!("imports `{name}` on its own, but only interfaces can be linked; put it in one"));
        }
        let is_hosts = |name: &str| {
            name.split_once('/').is_some_and(|(package, _)| HOST_PACKAGES.contains(&package))
                || sandbox::is_standard(name)
        };
        Ok(Self {
            from_host: Interface::all(engine, ty.imports(engine).filter(|(name, _)| is_hosts(name))),
            linked: Interface::all(engine, ty.imports(engine).filter(|(name, _)| !is_hosts(name))),
        })
    }

    pub fn needs(&self) -> impl Iterator<Item = &'static Need> {
        let has = |(interface, function): &(&str, &str)| {
            self.from_host.iter().any(|it| it.name.base() == *interface && it.functions.contains_key(*function))
        };
        NEEDS.iter().filter(move |need| need.signs.iter().any(has))
    }

    pub fn host_resources(&self) -> impl Iterator<Item = ResourceType> {
        self.from_host.iter().flat_map(|interface| interface.resources.values().copied())
    }

    /// The host's linker, with whatever only this component imports.
    pub(super) fn linker<'a>(&self, host: &'a Linker<State>) -> wasmtime::Result<Cow<'a, Linker<State>>> {
        let mut linker = Cow::Borrowed(host);
        for interface in self.from_host.iter().filter(|it| sandbox::is_standard(it.name.as_str())) {
            sandbox::define_standard(linker.to_mut(), interface.name.as_str())?;
        }
        // A resource that a second interface `use`s is defined only in the first.
        let mut defined: Vec<_> = self.host_resources().collect();
        for interface in &self.linked {
            let mut instance = linker.to_mut().instance(interface.name.as_str())?;
            for (name, resource) in &interface.resources {
                if !defined.contains(resource) {
                    defined.push(*resource);
                    call::define_resource(&mut instance, name)?;
                }
            }
            for (name, function) in &interface.functions {
                call::define_function(&mut instance, name, &function.ty, function.index)?;
            }
        }
        Ok(linker)
    }
}

/// A world that `use`s a resource imports it again by its bare name. One that is not an alias fails to link.
fn is_alias(item: &ComponentItem) -> bool {
    matches!(item, ComponentItem::Resource(_))
}
