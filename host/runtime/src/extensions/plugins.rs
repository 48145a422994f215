//! The host's side of `cotillion:plugins`.

use std::sync::Arc;

use tokio::sync::OwnedSemaphorePermit;
use wasmtime::component::{Access, HasSelf, Linker, Resource};
use wasmtime::{AsContextMut, Result};

use self::bindings::cotillion::plugins::{caller, manage, sets};
use crate::error::LoadError;
use crate::instance::{ComponentInfo, Definition, Extension, ExtensionState, InstanceInfo, StoreData};
use crate::link::Wiring;
use crate::sets::{Change, Plugin, PluginError, PluginSet, PluginState};

mod bindings {
    wasmtime::component::bindgen!({
        path: "wit/plugins",
        inline: "
            package cotillion:host;
            world imports {
                import cotillion:plugins/sets@0.1.0;
                import cotillion:plugins/caller@0.1.0;
                import cotillion:plugins/manage@0.1.0;
            }",
        imports: {
            "cotillion:plugins/sets.members": async,
            "cotillion:plugins/sets.find": async,
            "cotillion:plugins/caller.get": store,
            "cotillion:plugins/manage.begin": trappable,
            "cotillion:plugins/manage.[method]upload.write": trappable,
            "cotillion:plugins/manage.commit": async | trappable,
            "cotillion:plugins/manage.configure": async,
            "cotillion:plugins/manage.rollback": async,
            "cotillion:plugins/manage.set-enabled": async,
            "cotillion:plugins/manage.remove": async,
        },
        with: { "cotillion:plugins/manage.upload": super::Upload },
    });
}

type Data = HasSelf<StoreData>;
type Answer<T> = Result<T, manage::Error>;

pub(crate) struct Plugins;

/// A member's file so far, or the reason why it was given up.
pub struct Upload {
    set: PluginSet,
    name: String,
    content: Result<(Vec<u8>, OwnedSemaphorePermit), PluginError>,
}

impl Extension for Plugins {
    type Config = ();
    type State = Self;

    fn provides(&self, interface: &str) -> bool {
        interface.starts_with("cotillion:plugins/")
    }

    fn link(&self, linker: &mut Linker<StoreData>, _: bool) -> Result<()> {
        sets::add_to_linker::<_, Data>(linker, |data| data)?;
        caller::add_to_linker::<_, Data>(linker, |data| data)?;
        manage::add_to_linker::<_, Data>(linker, |data| data)
    }

    fn configure(&self, _: &ComponentInfo<'_>) -> Result<(), LoadError> {
        Ok(())
    }

    fn prepare(_: &Arc<()>, _: &InstanceInfo<'_>) -> Result<Self> {
        Ok(Self)
    }
}

impl ExtensionState for Plugins {}

/// A set that the component uses or may change.
fn visible(definition: &Definition, name: &str) -> Option<PluginSet> {
    let (directory, settings) = (Wiring::of(definition).directory()?, definition.settings());
    let is_named = settings.uses.iter().flatten().chain(&settings.allow.plugins).any(|it| it == name);
    Some(PluginSet::of(&*directory.set(name).filter(|_| is_named)?).clone())
}

fn managed(definition: &Definition, name: &str) -> Answer<PluginSet> {
    let set = visible(definition, name).filter(|_| definition.settings().allow.plugins.contains(name));
    set.ok_or_else(|| {
        manage::Error::Denied(format!("{name:.64} is not in the `allow.plugins` of {}", definition.name()))
    })
}

async fn change(set: Answer<PluginSet>, name: &str, change: Change) -> Answer<()> {
    Ok(set?.change(name, change).await.map(drop)?)
}

impl sets::Host for StoreData {
    async fn members(&mut self, set: String) -> Vec<sets::Member> {
        let Some(set) = visible(&self.instance.definition, &set) else { return Vec::new() };
        set.members().await.into_iter().map(Into::into).collect()
    }

    async fn find(&mut self, set: String, name: String) -> Option<sets::Member> {
        visible(&self.instance.definition, &set)?.find(&name).await.map(Into::into)
    }

    fn generation(&mut self, set: String) -> u64 {
        visible(&self.instance.definition, &set).map_or(0, |set| set.generation())
    }
}

impl caller::Host for StoreData {}

impl caller::HostWithStore<StoreData> for Data {
    fn get(mut access: Access<'_, StoreData, Self>) -> Option<caller::Identity> {
        let task = StoreData::current_task(&mut access.as_context_mut());
        let caller = access.data_mut().caller(task)?;
        Some(match &caller.definition.membership {
            Some(it) => {
                caller::Identity::Plugin(caller::Plugin { set: it.context.name().to_owned(), name: it.name.clone() })
            }
            None => caller::Identity::Component(caller.name().to_owned()),
        })
    }
}

impl manage::HostUpload for StoreData {
    fn write(&mut self, this: Resource<Upload>, more: Vec<u8>) -> Result<Answer<()>> {
        let Upload { set, content, .. } = self.table.get_mut(&this)?;
        if let Ok((bytes, room)) = content {
            match set.make_room(bytes.len(), more.len()) {
                Ok(more_room) => (bytes.extend(more), room.merge(more_room)).0,
                Err(error) => *content = Err(error),
            }
        }
        Ok(content.as_ref().map(drop).map_err(|error| error.clone().into()))
    }

    fn drop(&mut self, this: Resource<Upload>) -> Result<()> {
        Ok(self.table.delete(this).map(drop)?)
    }
}

impl manage::Host for StoreData {
    fn begin(&mut self, set: String, name: String) -> Result<Answer<Resource<Upload>>> {
        let begin = |set: PluginSet| {
            set.check_new(&name)?;
            Ok(Upload { content: Ok((Vec::new(), set.make_room(0, 0)?)), set, name })
        };
        Ok(match managed(&self.instance.definition, &set).and_then(begin) {
            Ok(upload) => Ok(self.table.push(upload)?),
            Err(error) => Err(error),
        })
    }

    async fn commit(&mut self, upload: Resource<Upload>, settings: Option<String>) -> Result<Answer<String>> {
        let Upload { set, name, content } = self.table.delete(upload)?;
        let commit = async {
            let (wasm, room) = content?;
            let mut accepted = set.change_for_guest(&name, Change::Put { wasm, settings, config: Vec::new() }).await?;
            let sha256 = accepted.sha256.take().unwrap_or_default();
            tokio::spawn(async { drop((accepted.await, room)) });
            Ok(sha256)
        };
        Ok(commit.await)
    }

    async fn configure(&mut self, set: String, name: String, settings: String) -> Answer<()> {
        change(managed(&self.instance.definition, &set), &name, Change::Configure(settings)).await
    }

    async fn rollback(&mut self, set: String, name: String) -> Answer<()> {
        change(managed(&self.instance.definition, &set), &name, Change::Rollback).await
    }

    async fn set_enabled(&mut self, set: String, name: String, enabled: bool) -> Answer<()> {
        change(managed(&self.instance.definition, &set), &name, Change::Enable(enabled)).await
    }

    async fn remove(&mut self, set: String, name: String) -> Answer<()> {
        change(managed(&self.instance.definition, &set), &name, Change::Remove).await
    }

    fn usage_of(&mut self, set: String, name: String) -> Answer<manage::Usage> {
        let usage = managed(&self.instance.definition, &set)?.usage(&name)?;
        let (cpu_ms, memory_bytes) = (usage.cpu.as_millis() as u64, usage.memory);
        Ok(manage::Usage { calls: usage.calls, failures: usage.failures, cpu_ms, memory_bytes })
    }

    fn logs_of(&mut self, set: String, name: String) -> Answer<Vec<String>> {
        Ok(managed(&self.instance.definition, &set)?.logs(&name)?)
    }
}

impl From<PluginError> for manage::Error {
    fn from(error: PluginError) -> Self {
        match error {
            PluginError::Refused(why) => Self::Refused(why),
            PluginError::Unknown(why) => Self::Unknown(why),
        }
    }
}

impl From<Plugin> for sets::Member {
    fn from(Plugin { name, state, exports, sha256, pending, error }: Plugin) -> Self {
        let state = match state {
            PluginState::Idle => sets::State::Idle,
            PluginState::Starting => sets::State::Starting,
            PluginState::Running => sets::State::Running,
            PluginState::Failed => sets::State::Failed,
            PluginState::Disabled => sets::State::Disabled,
        };
        Self { name, state, exports, sha256, pending, error }
    }
}
