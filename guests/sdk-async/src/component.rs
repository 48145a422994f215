//! The traits that a component implements, and where its state lives.

use std::any::{Any, type_name};
use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;

use cotillion_sdk::bindings::types;
use cotillion_sdk::millis;

use crate::bindings::callable::exports::cotillion::lifecycle_async::callable;
use crate::bindings::lifecycle::exports::cotillion::lifecycle_async::lifecycle;
use crate::bindings::worker::exports::cotillion::lifecycle_async::worker;
use crate::{Components, Context, Next, Result, describe};

/// The state of one instance, from its start to its stop.
pub trait Component: Sized + 'static {
    /// Acquires what the component needs, and [spawns](crate::spawn) its tasks. An error fails the start.
    async fn start(components: Components, context: Context) -> Result<Self>;

    /// What later components read with [`Handle::value`](crate::Handle::value). Asked once, after `start`.
    fn value(&self) -> Option<String> {
        None
    }

    /// Releases what `start` acquired, while earlier components still run.
    ///
    /// Tasks that are still running when it succeeds are cut off, so await those that must finish.
    /// After an error the state is kept, as the host may call again.
    async fn stop(&self) -> Result<()> {
        Ok(())
    }

    /// Whether the host may cut `start` short. See [`Context::abort_signal`].
    fn abortable() -> bool {
        false
    }

    /// The state, for code that has no `self`, such as an export of your own interface.
    ///
    /// # Panics
    ///
    /// Before `start` has returned, and after `stop` has succeeded.
    #[track_caller]
    fn current() -> Rc<Self> {
        let Some(state) = STATE.with_borrow(Clone::clone) else {
            panic!("the component's state is not available: `start` has not returned, or `stop` has");
        };
        let Ok(component) = state.downcast() else {
            panic!("{} is not the type given to `component!`", type_name::<Self>());
        };
        component
    }
}

/// Answers calls by handle from later components, plain or async.
pub trait Callable: Component {
    /// An error goes to the caller as [`CallError::Failed`](crate::CallError::Failed), and the instance lives on.
    async fn call(&self, operation: &str, payload: Vec<u8>) -> Result<Vec<u8>>;
}

/// Background work, from the end of the start until the instance's turn to stop.
pub trait Worker: Component {
    /// Does one unit of work, beside any other calls. A stop waits for it. An error counts as `Context::fail`.
    async fn work(&self) -> Result<Next>;
}

thread_local! {
    static STATE: RefCell<Option<Rc<dyn Any>>> = const { RefCell::new(None) };
}

/// Implements the generated export traits on behalf of `C`.
pub struct Exported<C>(PhantomData<C>);

impl<C: Component> lifecycle::Guest for Exported<C> {
    async fn start(components: types::Components, context: types::Context) -> Result<Option<String>, String> {
        let context = Context(cotillion_sdk::Context::new(context));
        let component = C::start(Components::new(components), context).await.map_err(describe)?;
        let value = component.value();
        STATE.set(Some(Rc::new(component)));
        Ok(value)
    }

    async fn stop() -> Result<(), String> {
        C::current().stop().await.map_err(describe)?;
        drop(STATE.take());
        Ok(())
    }

    async fn abortable() -> bool {
        C::abortable()
    }
}

impl<C: Callable> callable::Guest for Exported<C> {
    async fn call(operation: String, payload: Vec<u8>) -> Result<Vec<u8>, String> {
        C::current().call(&operation, payload).await.map_err(describe)
    }
}

impl<C: Worker> worker::Guest for Exported<C> {
    async fn work() -> Result<worker::Next, String> {
        Ok(match C::current().work().await.map_err(describe)? {
            Next::Now => worker::Next::Now,
            Next::After(pause) => worker::Next::AfterMs(millis(pause)),
            Next::Done => worker::Next::Done,
        })
    }
}
