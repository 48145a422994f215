//! Health checks, warm-up steps, and drain and shutdown hooks.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use crate::bindings::hooks::exports::cotillion::lifecycle::hooks;
use crate::bindings::types;
pub use crate::bindings::types::HookKind;
use crate::{Component, Context, Error, Exported, Result, describe, millis};

/// When and how the host runs a function given to [`Context::register`].
#[derive(Clone, Debug)]
#[must_use = "a hook does nothing until it is registered"]
pub struct Hook(types::Hook);

impl Hook {
    /// A hook of any kind. Its name appears in health answers and reports.
    pub fn new(kind: HookKind, name: impl Into<String>) -> Self {
        Hook(types::Hook { kind, name: name.into(), description: None, timeout_ms: None, critical: None, order: None })
    }

    /// A check: may traffic be sent here?
    pub fn readiness(name: impl Into<String>) -> Self {
        Self::new(HookKind::Readiness, name)
    }

    /// A check: is the component alive?
    pub fn liveness(name: impl Into<String>) -> Self {
        Self::new(HookKind::Liveness, name)
    }

    /// Runs once after the start, before the system reports ready.
    pub fn warmup(name: impl Into<String>) -> Self {
        Self::new(HookKind::Warmup, name)
    }

    /// Runs as a shutdown begins, while requests are still served.
    pub fn drain(name: impl Into<String>) -> Self {
        Self::new(HookKind::Drain, name)
    }

    /// Runs after requests have drained, before any component stops.
    pub fn shutdown(name: impl Into<String>) -> Self {
        Self::new(HookKind::Shutdown, name)
    }

    /// Says what the hook is for.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.0.description = Some(description.into());
        self
    }

    /// Replaces the default: 2 s for a check, 45 s for a warm-up step and 10 s for the rest.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.0.timeout_ms = Some(millis(timeout));
        self
    }

    /// For checks: whether a failure changes the verdict, as it does by default.
    pub fn critical(mut self, critical: bool) -> Self {
        self.0.critical = Some(critical);
        self
    }

    /// For drain and shutdown hooks: lowest first, ties in registration order. The default is 0.
    pub fn order(mut self, order: i32) -> Self {
        self.0.order = Some(order);
        self
    }
}

/// What a hook that passes may return: nothing, or a text for its report.
pub trait Detail {
    /// The text, if any.
    fn into_detail(self) -> Option<String>;
}

impl Detail for () {
    fn into_detail(self) -> Option<String> {
        None
    }
}

impl Detail for String {
    fn into_detail(self) -> Option<String> {
        Some(self)
    }
}

impl Detail for Option<String> {
    fn into_detail(self) -> Option<String> {
        self
    }
}

type Callback = Box<dyn Fn(Option<&str>) -> Result<Option<String>>>;
type Key = (HookKind, String);

thread_local! {
    /// Both SDKs keep their callbacks here, each as its own type.
    static CALLBACKS: RefCell<BTreeMap<Key, Rc<dyn Any>>> = const { RefCell::new(BTreeMap::new()) };
}

impl Context {
    /// Adds a hook, or replaces the one of the same kind and name. `run` is a method or a closure
    /// on the component's state, and the [`component!`](crate::component) line must name `Hooks`.
    pub fn register<C: Component, D: Detail>(
        &self,
        hook: Hook,
        run: impl Fn(&mut C) -> Result<D> + 'static,
    ) -> Result<()> {
        self.register_with_reason(hook, move |component, _| run(component))
    }

    /// As [`register`](Self::register), and `run` is also told why a drain or shutdown began.
    pub fn register_with_reason<C: Component, D: Detail>(
        &self,
        hook: Hook,
        run: impl Fn(&mut C, Option<&str>) -> Result<D> + 'static,
    ) -> Result<()> {
        let callback = move |reason: Option<&str>| C::with(|component| run(component, reason)).map(D::into_detail);
        self.register_callback::<Callback>(hook, Box::new(callback))
    }

    #[doc(hidden)]
    pub fn register_callback<F: Any>(&self, Hook(hook): Hook, callback: F) -> Result<()> {
        self.0.register(&hook).map_err(Error::msg)?;
        CALLBACKS.with_borrow_mut(|callbacks| callbacks.insert((hook.kind, hook.name), Rc::new(callback)));
        Ok(())
    }

    /// Removes a hook, if it is there.
    pub fn unregister(&self, kind: HookKind, name: &str) {
        self.0.unregister(kind, name);
        CALLBACKS.with_borrow_mut(|callbacks| callbacks.remove(&(kind, name.to_owned())));
    }
}

/// Clones a callback out of the table, because a hook may be unregistered or replaced while it runs.
pub fn callback<F: Any>(key: Key) -> Result<Rc<F>, String> {
    let callback = CALLBACKS.with_borrow(|callbacks| callbacks.get(&key)?.clone().downcast().ok());
    callback.ok_or_else(|| format!("this instance has no hook called {}", key.1))
}

impl<C: Component> hooks::Guest for Exported<C> {
    fn run(kind: HookKind, name: String, reason: Option<String>) -> Result<Option<String>, String> {
        callback::<Callback>((kind, name))?(reason.as_deref()).map_err(describe)
    }
}
