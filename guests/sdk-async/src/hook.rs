//! Health checks, warm-up steps, and drain and shutdown hooks.

use std::rc::Rc;

use cotillion_sdk::callback;
use futures::future::LocalBoxFuture;

use crate::bindings::hooks::exports::cotillion::lifecycle_async::hooks;
use crate::{Component, Context, Detail, Exported, Hook, HookKind, Result, describe};

type Callback = Box<dyn Fn(Option<String>) -> LocalBoxFuture<'static, Result<Option<String>>>>;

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
        let run = Rc::new(run);
        let callback: Callback = Box::new(move |reason| {
            let run = run.clone();
            Box::pin(async move { run(&C::current(), reason.as_deref()).await.map(D::into_detail) })
        });
        self.register_callback(hook, callback)
    }
}

impl<C: Component> hooks::Guest for Exported<C> {
    async fn run(kind: HookKind, name: String, reason: Option<String>) -> Result<Option<String>, String> {
        callback::<Callback>((kind, name))?(reason).await.map_err(describe)
    }
}
