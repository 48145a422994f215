//! A component's functions, found and type-checked once for all its instances.

use std::marker::PhantomData;

use wasmtime::component::types::{self, ComponentItem};
use wasmtime::component::{
    Component, ComponentExportIndex, ComponentNamedList, Instance, Lift, Lower, Resource, TypedFunc,
};
use wasmtime::error::Context;
use wasmtime::{AsContextMut, Result, bail};
use wasmtime_wasi_http::p2::types::{HostIncomingRequest, HostResponseOutparam};
use wasmtime_wasi_http::p3;

use super::Interface;
use super::interface::Name;
use crate::api::{Components, GuestContext, HookKind, Next};
use crate::value::{Arguments, Bounded, Values, flat_count};

/// A function that is known to take `P` and give `R`.
pub(crate) struct Export<P, R> {
    index: ComponentExportIndex,
    types: PhantomData<fn(P) -> R>,
}

impl<P, R> Clone for Export<P, R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P, R> Copy for Export<P, R> {}

impl<P: ComponentNamedList + Lower, R: ComponentNamedList + Lift> Export<P, R> {
    pub fn of(self, store: impl AsContextMut, instance: Instance) -> Result<TypedFunc<P, R>> {
        let function = instance.get_func(store, self.index).context("an export is from another component")?;
        #[expect(unsafe_code, reason = "checking the types again would cost more than the call")]
        // SAFETY: the index finds a function only in the component whose types were checked when this was made.
        Ok(unsafe { TypedFunc::new_unchecked(function) })
    }
}

type Answer<T> = (Result<T, String>,);

pub(crate) struct Known {
    pub lifecycle: Option<Lifecycle>,
    pub callable: Option<Export<(String, Vec<u8>), CallAnswer>>,
    pub worker: Option<Export<(), Answer<Next>>>,
    pub hooks: Option<Export<HookRun, Answer<Option<String>>>>,
    pub handler: Option<Handler>,
    pub run: Option<Export<(), RunAnswer>>,
}

pub(crate) type CallAnswer = (Result<Bounded<Vec<u8>>, Bounded<String>>,);
type RunAnswer = (Result<(), ()>,);
type Start = (Resource<Components>, Resource<GuestContext>);
type HookRun = (HookKind, String, Option<String>);

#[derive(Clone, Copy)]
pub(crate) struct Lifecycle {
    pub start: Export<Start, Answer<Option<String>>>,
    pub stop: Export<(), Answer<()>>,
    pub abortable: Export<(), (bool,)>,
}

#[derive(Clone, Copy)]
pub(crate) enum Handler {
    P2(P2Handler),
    P3(P3Handler),
}

pub(crate) type P2Handler = Export<(Resource<HostIncomingRequest>, Resource<HostResponseOutparam>), ()>;
pub(crate) type P3Handler = Export<(Resource<p3::Request>,), P3Answer>;
type P3Answer = (Result<Resource<p3::Response>, p3::bindings::http::types::ErrorCode>,);

impl Known {
    /// `types` has the host's resources in place of the imported ones.
    pub(super) fn of(component: &Component, types: &types::Component, exports: &[Interface]) -> Result<Self> {
        let finder = Finder { component, types, exports };
        let ours =
            |name| [format!("cotillion:lifecycle/{name}@0.1.0"), format!("cotillion:lifecycle-async/{name}@0.1.0")];
        let lifecycle = ours("lifecycle");
        let (start, stop) = (finder.find(&lifecycle, "start")?, finder.find(&lifecycle, "stop")?);
        let lifecycle = start.zip(stop).zip(finder.find(&lifecycle, "abortable")?);
        let p3_handler = finder.find(&["wasi:http/handler@0.3.0"], "handle")?.map(Handler::P3);
        Ok(Self {
            lifecycle: lifecycle.map(|((start, stop), abortable)| Lifecycle { start, stop, abortable }),
            callable: finder.find(&ours("callable"), "call")?,
            worker: finder.find(&ours("worker"), "work")?,
            hooks: finder.find(&ours("hooks"), "run")?,
            handler: p3_handler.or(finder.find(&["wasi:http/incoming-handler@0.2.0"], "handle")?.map(Handler::P2)),
            run: finder.find(&["wasi:cli/run@0.3.0", "wasi:cli/run@0.2.0"], "run")?,
        })
    }
}

struct Finder<'a> {
    component: &'a Component,
    types: &'a types::Component,
    exports: &'a [Interface],
}

impl Finder<'_> {
    /// `None` if no version of any of the interfaces is exported.
    fn find<P, R>(&self, interfaces: &[impl AsRef<str>], function: &str) -> Result<Option<Export<P, R>>>
    where
        P: ComponentNamedList + Lower,
        R: ComponentNamedList + Lift,
    {
        let wanted: Vec<_> = interfaces.iter().map(|name| Name(name.as_ref().to_owned())).collect();
        let exported = |matches: fn(&Name, &Name) -> bool| {
            wanted
                .iter()
                .find_map(|wanted| Some((wanted, &self.exports.iter().find(|it| matches(&it.name, wanted))?.name)))
        };
        let name = match (exported(Name::is_compatible), exported(|a, b| a.base() == b.base())) {
            (Some((_, name)), _) => name.as_str(),
            (None, Some((wanted, name))) => bail!("it is {name}, and the host calls {wanted}"),
            (None, None) => return Ok(None),
        };
        let engine = self.component.engine();
        let member = match self.types.get_export(engine, name).map(|item| item.ty) {
            Some(ComponentItem::ComponentInstance(instance)) => {
                instance.get_export(engine, function).map(|item| item.ty)
            }
            _ => None,
        };
        let Some(ComponentItem::ComponentFunc(ty)) = member else { bail!("{name} has no function `{function}`") };
        ty.typecheck::<P, R>(&self.types.instance_type())
            .with_context(|| format!("`{function}` of {name} has the wrong type"))?;
        Ok(Some(Export { index: index(self.component, name, function)?, types: PhantomData }))
    }
}

/// A function that another component may import.
#[derive(Clone)]
pub(crate) struct Linkable {
    /// Such as `acme:db/sql.query`.
    pub name: String,
    /// The flat count of its result.
    pub results: usize,
    index: ComponentExportIndex,
}

impl Linkable {
    pub(super) fn all(component: &Component, exports: &[Interface]) -> Result<Vec<Self>> {
        let functions = exports.iter().flat_map(|it| it.functions.iter().map(move |function| (&it.name, function)));
        let linkable = |(interface, (name, function)): (&Name, (&String, &super::interface::Function))| {
            Ok(Self {
                name: format!("{}.{name}", interface.base()),
                results: flat_count(function.ty.results()),
                index: index(component, interface.as_str(), name)?,
            })
        };
        functions.map(linkable).collect()
    }

    /// A plain function returns more than one value through memory, so there 17 stands for any such count.
    pub fn export<const FLAT: usize>(&self) -> Export<Arguments, Values<FLAT>> {
        assert!(FLAT == self.results || FLAT > self.results.max(1));
        Export { index: self.index, types: PhantomData }
    }
}

fn index(component: &Component, interface: &str, function: &str) -> Result<ComponentExportIndex> {
    let interface_index = component.get_export_index(None, interface);
    (interface_index.and_then(|parent| component.get_export_index(Some(&parent), function)))
        .with_context(|| format!("cannot find `{function}` in {interface}"))
}
