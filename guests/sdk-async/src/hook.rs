//! Health checks, warm-up steps, and drain and shutdown hooks.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use cotillion_sdk::raw;
use futures::future::LocalBoxFuture;

use crate::bindings::hooks::exports::cotillion::lifecycle_async::hooks;
use crate::{Component, Context, Detail, Error, Exported, Hook, HookKind, Result, describe};

type Callback = Box<dyn Fn(Option<String>) -> LocalBoxFuture<'static, Result<Option<String>>>>;

thread_local! {
    static CALLBACKS: RefCell<BTreeMap<(HookKind, String), Callback>> = const { RefCell::new(BTreeMap::new()) };
}

impl Context {
    /// Adds a hook, or replaces the one of the same kind and name. `run` is an async method or closure
    /// on the component's state, and the [`component!`](crate::component) line must name `Hooks`.
    pub fn register<C: Component, D: Detail>(
        &self,
        hook: Hook,
        run: impl AsyncFn(&C) -> Result<D> + 'static,
    ) -> Result<()> {
        self.register_with_reason(hook, async move |component: &C, _: Option<&str>| run(component).await)
    }

    /// As [`register`](Self::register), and `run` is also told why a drain or shutdown began.
    pub fn register_with_reason<C: Component, D: Detail>(
        &self,
        hook: Hook,
        run: impl AsyncFn(&C, Option<&str>) -> Result<D> + 'static,
    ) -> Result<()> {
        let hook = raw::hook(hook);
        raw::context(self).register(&hook).map_err(Error::msg)?;
        // Each run keeps the function, because the hook may be unregistered meanwhile.
        let run = Rc::new(run);
        let callback: Callback = Box::new(move |reason| {
            let run = run.clone();
            Box::pin(async move { run(&C::current(), reason.as_deref()).await.map(D::into_detail) })
        });
        CALLBACKS.with_borrow_mut(|callbacks| callbacks.insert((hook.kind, hook.name), callback));
        Ok(())
    }

    /// Removes a hook, if it is there.
    pub fn unregister(&self, kind: HookKind, name: &str) {
        raw::context(self).unregister(kind, name);
        CALLBACKS.with_borrow_mut(|callbacks| callbacks.remove(&(kind, name.to_owned())));
    }
}

impl<C: Component> hooks::Guest for Exported<C> {
    async fn run(kind: HookKind, name: String, reason: Option<String>) -> Result<Option<String>, String> {
        let key = (kind, name);
        let run = CALLBACKS.with_borrow(|callbacks| callbacks.get(&key).map(|callback| callback(reason)));
        run.ok_or_else(|| format!("this instance has no hook called {}", key.1))?.await.map_err(describe)
    }
}
