//! Defining a system.

use std::time::Duration;

use crate::component::Definition;
use crate::engine::Engine;
use crate::{Component, OnStopFailure, System, Timeouts, defaults};

/// One step of a start: a component, a sequence, or a parallel group (rule 22).
#[must_use]
pub struct Step(pub(crate) Shape);

pub(crate) enum Shape {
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
}

impl<T> From<Component<T>> for Step {
    fn from(component: Component<T>) -> Self {
        Self(Shape::One(Box::new(component.definition)))
    }
}

/// Why a definition was refused (rule 1).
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

pub(crate) struct Settings {
    pub name: String,
    pub timeouts: Timeouts,
    pub flip_window: Duration,
    pub drain_timeout: Duration,
    pub hooks_timeout: Duration,
    pub ready_passes: u32,
    pub on_stop_failure: OnStopFailure,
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

    /// Limits on the whole start and the whole stop (rules 18 and 19).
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
