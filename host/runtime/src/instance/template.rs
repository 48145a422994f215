//! A program that has been linked, and its functions, found and type-checked once for all its instances.

use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use wasmtime::component::types::{self, ComponentItem};
use wasmtime::component::{
    ComponentExportIndex, ComponentNamedList, Func, Instance, InstancePre, Lift, Linker, Lower, TypedFunc,
};
use wasmtime::error::Context;
use wasmtime::{AsContextMut, Result, bail};

use super::StoreData;
use crate::program::{Name, Program};
use crate::value::{Arguments, Values, flat_count};

pub(crate) struct Template {
    /// No other template has the same, and none has 0.
    pub id: u32,
    pub program: Arc<Program>,
    pub pre: InstancePre<StoreData>,
    /// For the program's form in the recycling engine.
    pub recycled: Option<InstancePre<StoreData>>,
    /// Every function of every interface that it exports.
    pub functions: Vec<Linkable>,
    /// Its type, with the host's resources in place of the imported ones.
    types: types::Component,
}

/// A function that is known to take `P` and give `R`.
pub(crate) struct Export<P, R> {
    /// In the program's usual form, and in its recycled one.
    indexes: [ComponentExportIndex; 2],
    types: PhantomData<fn(P) -> R>,
}

/// A function that another component may import.
pub(crate) struct Linkable {
    /// The interface's place among the program's exports.
    pub interface: usize,
    pub name: String,
    /// The flat count of its result.
    pub results: usize,
    indexes: [ComponentExportIndex; 2],
}

impl Template {
    /// `recycling` is the same linker in the recycling engine.
    pub fn new(
        program: Arc<Program>,
        linker: &Linker<StoreData>,
        recycling: Option<&Linker<StoreData>>,
    ) -> Result<Self> {
        static IDS: AtomicU32 = AtomicU32::new(1);
        let (pre, types) =
            (linker.instantiate_pre(&program.component)?, linker.substituted_component_type(&program.component)?);
        let recycled =
            recycling.zip(program.recycled.as_ref()).map(|(linker, (component, _))| linker.instantiate_pre(component));
        let mut functions = Vec::new();
        for (interface, export) in program.exports.iter().enumerate() {
            for (name, ty) in &export.functions {
                let indexes = indexes(&program, export.name.as_str(), name)?;
                functions.push(Linkable { interface, name: name.clone(), results: flat_count(ty.results()), indexes });
            }
        }
        Ok(Self { id: IDS.fetch_add(1, Relaxed), recycled: recycled.transpose()?, program, pre, functions, types })
    }

    /// Finds a function in the first of `interfaces` that is exported. Returns `None` if no version of any of them is.
    pub fn export<P, R>(&self, interfaces: &[&str], function: &str) -> Result<Option<Export<P, R>>>
    where
        P: ComponentNamedList + Lower,
        R: ComponentNamedList + Lift,
    {
        let exported = |matches: fn(&Name, &Name) -> bool| {
            let find =
                |wanted: Name| Some((&self.program.exports.iter().find(|it| matches(&it.name, &wanted))?.name, wanted));
            interfaces.iter().map(|name| Name::from(*name)).find_map(find)
        };
        let name = match exported(Name::is_compatible).ok_or_else(|| exported(|a, b| a.base() == b.base())) {
            Ok((name, _)) => name.as_str(),
            Err(Some((name, wanted))) => bail!("it is {name}, and the host calls {wanted}"),
            Err(None) => return Ok(None),
        };
        let engine = self.program.component.engine();
        let member = match self.types.get_export(engine, name).map(|item| item.ty) {
            Some(ComponentItem::ComponentInstance(instance)) => {
                instance.get_export(engine, function).map(|item| item.ty)
            }
            _ => None,
        };
        let Some(ComponentItem::ComponentFunc(ty)) = member else { bail!("{name} has no function `{function}`") };
        ty.typecheck::<P, R>(&self.types.instance_type())
            .with_context(|| format!("`{function}` of {name} has the wrong type"))?;
        Ok(Some(Export { indexes: indexes(&self.program, name, function)?, types: PhantomData }))
    }
}

fn indexes(program: &Program, interface: &str, function: &str) -> Result<[ComponentExportIndex; 2]> {
    let recycled = program.recycled.as_ref().map_or(&program.component, |(component, _)| component);
    let [usual, recycled] = [&program.component, recycled]
        .map(|it| it.get_export_index(it.get_export_index(None, interface).as_ref(), function));
    usual.zip(recycled).map(Into::into).with_context(|| format!("cannot find `{function}` in {interface}"))
}

impl<P, R> Clone for Export<P, R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P, R> Copy for Export<P, R> {}

impl<P: ComponentNamedList + Lower, R: ComponentNamedList + Lift> Export<P, R> {
    pub(super) fn of(self, store: impl AsContextMut, instance: Instance, is_recycled: bool) -> Result<TypedFunc<P, R>> {
        let index = self.indexes[usize::from(is_recycled)];
        let function = instance.get_func(store, index).context("an export is from another component")?;
        #[expect(unsafe_code, reason = "checking the types again would cost more than the call")]
        // SAFETY: An index finds a function only in the component that it was taken from. That was compiled from the
        // bytes whose types `Template::export` checked, or whose flat count `Linkable::export` asserted.
        Ok(unsafe { TypedFunc::new_unchecked(function) })
    }
}

impl Linkable {
    pub(super) fn untyped(&self, store: impl AsContextMut, instance: Instance, is_recycled: bool) -> Result<Func> {
        instance.get_func(store, self.indexes[usize::from(is_recycled)]).context("an export is from another component")
    }

    /// A plain function returns more than one value through memory, so there 17 stands for any such count.
    pub(super) fn export<const FLAT: usize>(&self) -> Export<Arguments, Values<FLAT>> {
        assert!(FLAT == self.results || self.results > 1 && FLAT == 17);
        Export { indexes: self.indexes, types: PhantomData }
    }
}
