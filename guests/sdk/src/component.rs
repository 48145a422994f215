//! The traits that a component implements, and where its state lives between calls.

use std::any::{Any, type_name};
use std::cell::RefCell;
use std::marker::PhantomData;
use std::time::Duration;

use crate::bindings::callable::exports::cotillion::lifecycle::callable;
use crate::bindings::lifecycle::exports::cotillion::lifecycle::lifecycle;
use crate::bindings::types;
use crate::bindings::worker::exports::cotillion::lifecycle::worker;
use crate::{Components, Context, Result, describe, millis};

/// The state of one instance, from its start to its stop.
pub trait Component: Sized + 'static {
    /// Acquires what the component needs. An error fails the start.
    fn start(components: Components, context: Context) -> Result<Self>;

    /// What later components read with [`Handle::value`](crate::Handle::value). Asked once, after `start`.
    fn value(&self) -> Option<String> {
        None
    }

    /// Releases what `start` acquired, while earlier components still run.
    ///
    /// After a success the state is dropped. After an error it is kept, as the host may call again.
    fn stop(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether the host may cut `start` short. See [`Context::abort_signal`].
    fn abortable() -> bool {
        false
    }

    /// Lends the state to code that has no `self`, such as an export of your own interface.
    ///
    /// # Panics
    ///
    /// If the state is not there to lend: during `start`, or inside a call that already has it.
    #[track_caller]
    fn with<R>(borrower: impl FnOnce(&mut Self) -> R) -> R {
        let Some(mut state) = STATE.take() else {
            panic!("the component's state is not available: it is already in use, or `start` has not returned");
        };
        let Some(component) = state.downcast_mut() else {
            panic!("{} is not the type given to `component!`", type_name::<Self>());
        };
        let result = borrower(component);
        STATE.set(Some(state));
        result
    }
}

/// Answers [`Handle::call`](crate::Handle::call) from later components.
pub trait Callable: Component {
    /// An error goes to the caller as [`CallError::Failed`](crate::CallError::Failed), and the instance lives on.
    fn call(&mut self, operation: &str, payload: Vec<u8>) -> Result<Vec<u8>>;
}

/// Background work, from the end of the start until the instance's turn to stop.
pub trait Worker: Component {
    /// Does one unit of work, which a stop waits for. An error counts as [`Context::fail`].
    fn work(&mut self) -> Result<Next>;
}

/// When the host calls [`Worker::work`] again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// As soon as waiting calls have had their turn.
    Now,
    /// After a pause, in which the instance takes calls.
    After(Duration),
    /// Never. The component keeps running.
    Done,
}

thread_local! {
    static STATE: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

/// Implements the generated export traits on behalf of `C`.
pub struct Exported<C>(PhantomData<C>);

impl<C: Component> lifecycle::Guest for Exported<C> {
    fn start(components: types::Components, context: types::Context) -> Result<Option<String>, String> {
        let component = C::start(Components::new(components), Context::new(context)).map_err(describe)?;
        let value = component.value();
        STATE.set(Some(Box::new(component)));
        Ok(value)
    }

    fn stop() -> Result<(), String> {
        C::with(C::stop).map_err(describe)?;
        drop(STATE.take());
        Ok(())
    }

    fn abortable() -> bool {
        C::abortable()
    }
}

impl<C: Callable> callable::Guest for Exported<C> {
    fn call(operation: String, payload: Vec<u8>) -> Result<Vec<u8>, String> {
        C::with(|component| component.call(&operation, payload)).map_err(describe)
    }
}

impl<C: Worker> worker::Guest for Exported<C> {
    fn work() -> Result<worker::Next, String> {
        Ok(match C::with(C::work).map_err(describe)? {
            Next::Now => worker::Next::Now,
            Next::After(pause) => worker::Next::AfterMs(millis(pause)),
            Next::Done => worker::Next::Done,
        })
    }
}
