//! Defining a system.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexSet;

use super::component::{Definition, Source};
use super::engine::Engine;
use super::{Component, Driver, System};
use crate::machine::{Draft, Entry, Settings};
use crate::order::{Node, Order};
use crate::pool::VersionId;
use crate::{OnStopFailure, Timeouts, defaults};

/// One step of a start: a component, a sequence, or a parallel group.
#[must_use]
pub struct Step(Shape);

enum Shape {
    One(Box<Definition>),
    Sequence(Vec<Step>),
    Parallel(Vec<Step>),
}

impl Step {
    /// Steps that start one after another, and stop in reverse.
    pub fn sequence(steps: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self(Shape::Sequence(steps.into_iter().map(Into::into).collect()))
    }

    /// Branches that start side by side, stop side by side, and do not see each other.
    pub fn parallel(branches: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self(Shape::Parallel(branches.into_iter().map(Into::into).collect()))
    }

    /// Moves its components to `definitions`, and leaves their positions there in their place.
    fn number(self, definitions: &mut Vec<Definition>) -> Node {
        let mut all = |steps: Vec<Self>| steps.into_iter().map(|step| step.number(definitions)).collect();
        match self.0 {
            Shape::Sequence(steps) => Node::Sequence(all(steps)),
            Shape::Parallel(branches) => Node::Parallel(all(branches)),
            Shape::One(definition) => {
                definitions.push(*definition);
                Node::One(definitions.len() - 1)
            }
        }
    }
}

impl<T> From<Component<T>> for Step {
    fn from(component: Component<T>) -> Self {
        Self(Shape::One(Box::new(component.definition)))
    }
}

/// Why a definition was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DefinitionError {
    /// A component's name is empty.
    #[error("A component has an empty name")]
    EmptyName,
    /// Two components have this name.
    #[error("There are two components named {0}")]
    RepeatedName(String),
    /// A setting is zero that cannot be.
    #[error("The {setting} of {name} must be above zero")]
    Zero {
        /// The component or the system.
        name: String,
        /// Which setting.
        setting: &'static str,
    },
    /// A component's definition means nothing.
    #[error("The component {name} is malformed: {problem}")]
    Malformed {
        /// The component.
        name: String,
        /// What is wrong.
        problem: &'static str,
    },
}

impl DefinitionError {
    /// Refuses a timeout of zero, or any of the `others` that is marked as zero.
    pub(crate) fn refuse_zero(name: &str, timeouts: Timeouts, others: &[(&'static str, bool)]) -> Result<(), Self> {
        let timeouts = [
            ("start timeout", timeouts.start == Some(Duration::ZERO)),
            ("stop timeout", timeouts.stop == Some(Duration::ZERO)),
        ];
        match timeouts.iter().chain(others).find(|(_, zero)| *zero) {
            Some((setting, _)) => Err(Self::Zero { name: name.to_owned(), setting }),
            None => Ok(()),
        }
    }
}

/// A definition that has been checked: what the machine needs of it, and the drivers of its new versions.
pub(super) struct Checked {
    pub draft: Draft,
    /// Each with its name, and whether it is native.
    pub drivers: Vec<(VersionId, String, Arc<dyn Driver>, bool)>,
}

impl Checked {
    pub fn new(steps: Step, may_keep: bool) -> Result<Self, DefinitionError> {
        let mut definitions = Vec::new();
        let root = steps.number(&mut definitions);
        let (mut names, mut entries, mut drivers) = (IndexSet::new(), Vec::new(), Vec::new());
        for Definition { id, name, source, options } in definitions {
            if name.is_empty() {
                return Err(DefinitionError::EmptyName);
            } else if !names.insert(name.clone()) {
                return Err(DefinitionError::RepeatedName(name));
            }
            DefinitionError::refuse_zero(&name, options.timeouts, &[("number of instances", options.instances == 0)])?;
            match source {
                Source::Native(native) => drivers.push((id, name, Arc::new(native) as Arc<dyn Driver>, true)),
                Source::Driven(driver) => drivers.push((id, name, driver, false)),
                Source::Keep if may_keep => {
                    entries.push(Entry::Keep);
                    continue;
                }
                Source::Keep => {
                    return Err(DefinitionError::Malformed { name, problem: "there is no running version to keep" });
                }
                Source::Malformed(problem) => return Err(DefinitionError::Malformed { name, problem }),
            }
            entries.push(Entry::New(id, Box::new(options)));
        }
        Ok(Self { draft: Draft { order: Arc::new(Order::new(root, names)), entries }, drivers })
    }
}

/// Defines a [`System`].
#[must_use]
pub struct SystemBuilder {
    settings: Settings,
    steps: Vec<Step>,
}

impl SystemBuilder {
    pub(crate) fn new() -> Self {
        let settings = Settings {
            name: "system".to_owned(),
            timeouts: Timeouts::default(),
            flip_window: Duration::ZERO,
            drain_timeout: defaults::DRAIN_TIMEOUT,
            hooks_timeout: defaults::HOOKS_TIMEOUT,
            ready_passes: 1,
            on_stop_failure: OnStopFailure::default(),
        };
        Self { settings, steps: Vec::new() }
    }

    /// The name in the system's own events. `system` unless set.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.settings.name = name.into();
        self
    }

    /// Adds a step after those so far.
    pub fn step(mut self, step: impl Into<Step>) -> Self {
        self.steps.push(step.into());
        self
    }

    /// Limits on the whole start and the whole stop.
    pub fn timeouts(mut self, timeouts: Timeouts) -> Self {
        self.settings.timeouts = timeouts;
        self
    }

    /// How long an exit keeps serving after it turns unready. 0 unless set.
    pub fn flip_window(mut self, window: Duration) -> Self {
        self.settings.flip_window = window;
        self
    }

    /// The wait for requests in flight. 25 s unless set.
    pub fn drain_timeout(mut self, timeout: Duration) -> Self {
        self.settings.drain_timeout = timeout;
        self
    }

    /// For all the drain hooks together, and again for all the shutdown hooks. 20 s unless set.
    pub fn hooks_timeout(mut self, timeout: Duration) -> Self {
        self.settings.hooks_timeout = timeout;
        self
    }

    /// How many probes in a row must pass before the system is ready. 1 unless set.
    pub fn ready_passes(mut self, passes: u32) -> Self {
        self.settings.ready_passes = passes;
        self
    }

    /// What an exit does when a stop fails.
    pub fn on_stop_failure(mut self, policy: OnStopFailure) -> Self {
        self.settings.on_stop_failure = policy;
        self
    }

    /// Checks the definition. Nothing is started.
    pub fn build(self) -> Result<System, DefinitionError> {
        let Self { settings, steps } = self;
        let others = [
            ("drain timeout", settings.drain_timeout.is_zero()),
            ("hooks timeout", settings.hooks_timeout.is_zero()),
            ("number of ready passes", settings.ready_passes == 0),
        ];
        DefinitionError::refuse_zero(&settings.name, settings.timeouts, &others)?;
        Engine::new(settings, Step::sequence(steps)).map(System)
    }
}
