//! Joining a program to the extensions and the links that it imports.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use wasmtime::component::Linker;
use wasmtime::format_err;

use super::loader::Platform;
use crate::error::LoadError;
use crate::instance::{StoreData, Template};
use crate::link::define_interface;
use crate::plan::Blueprint;
use crate::program::{Flavor, Program, libraries};

#[derive(Default)]
pub(super) struct Linkers {
    /// For each engine, all that the extensions provide.
    base: [OnceLock<Result<Linker<StoreData>, String>>; 3],
    templates: Mutex<HashMap<TemplateKey, Weak<Template>>>,
}

/// A digest, and each link with the native provider behind it, whose functions are part of a template.
type TemplateKey = (String, Vec<(String, Option<String>)>);

impl Platform {
    /// Whether the host provides an interface, which is named without its version.
    pub fn provides(&self, interface: &str) -> bool {
        self.extensions.iter().any(|extension| extension.provides(interface))
    }

    pub fn linker(&self, flavor: Flavor) -> wasmtime::Result<&Linker<StoreData>> {
        let make = || {
            let mut linker = Linker::new(self.toolchain.engines.get(flavor)?);
            self.extensions.iter().try_for_each(|extension| extension.link(&mut linker, flavor == Flavor::Async))?;
            wasmtime::error::Ok(linker)
        };
        let made = self.linkers.base[flavor as usize].get_or_init(|| make().map_err(|error| format!("{error:#}")));
        made.as_ref().map_err(|error| format_err!("{error}"))
    }

    pub fn template(&self, program: &Arc<Program>, blueprint: &Blueprint) -> Result<Arc<Template>, LoadError> {
        let interfaces = blueprint.planned.links.iter().map(|link| link.interface.clone());
        let key = (program.sha256.clone(), interfaces.zip(blueprint.natives.clone()).collect::<Vec<_>>());
        let mut templates = self.linkers.templates.lock();
        if let Some(template) = templates.get(&key).and_then(Weak::upgrade) {
            return Ok(template);
        }
        let link = || {
            let linker = self.linker_for(program, &key.1, Flavor::of(program.is_async))?;
            let recycling = program.recycled.as_ref().map(|_| self.linker_for(program, &key.1, Flavor::Recycling));
            Template::new(program.clone(), &linker, recycling.transpose()?.as_deref())
        };
        let template = Arc::new(link().map_err(|error| {
            LoadError::new(format!("{} imports what the host does not have: {error:#}", blueprint.settings.wasm))
                .help("the host has WASI 0.2 and 0.3.0, and cotillion:lifecycle@0.1.0; build against those")
        })?);
        if templates.len() == templates.capacity() {
            templates.retain(|_, template| template.strong_count() > 0);
        }
        templates.insert(key, Arc::downgrade(&template));
        Ok(template)
    }

    /// The engine's linker, with whatever only this program imports.
    fn linker_for(
        &self,
        program: &Program,
        links: &[(String, Option<String>)],
        flavor: Flavor,
    ) -> wasmtime::Result<Cow<'_, Linker<StoreData>>> {
        let mut linker = Cow::Borrowed(self.linker(flavor)?);
        for (place, library) in program.libraries.iter().enumerate() {
            linker.to_mut().root().module(&libraries::import_name(place), library)?;
        }
        let from_host = program.imports.iter().filter(|import| self.provides(import.name.base()));
        let mut resources = from_host.flat_map(|import| import.resources.values().copied()).collect();
        for import in &program.imports {
            let (name, base) = (import.name.as_str(), import.name.base());
            match self.extensions.iter().find(|extension| extension.provides(base)).map(|it| it.draft(base)) {
                Some(Some(define)) => define(&mut linker.to_mut().instance(name)?)?,
                Some(None) => {}
                None => {
                    let native = |link: usize| Some(&*self.loader.providers[links[link].1.as_ref()?]);
                    let link =
                        links.iter().position(|(interface, _)| interface == name).map(|link| (link, native(link)));
                    define_interface(&mut linker.to_mut().instance(name)?, import, link, &mut resources)?;
                }
            }
        }
        Ok(linker)
    }
}
