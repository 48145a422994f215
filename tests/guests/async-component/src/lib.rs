//! An async component that runs a script in every phase. tests/README.md says where each script comes from.

mod commands;

use std::marker::PhantomData;
use std::time::Duration;

use async_script::{Shell, exchange, plain};
use cotillion_sdk_async::wasip3::exports::http::handler;
use cotillion_sdk_async::wasip3::http::types::{ErrorCode, Request, Response};
use cotillion_sdk_async::{Callable, Component, Components, Context, Next, Result, Worker};

pub use commands::{context, run as commands};

/// Names the commands of one guest.
pub trait Dialect: 'static {
    const SHELL: Shell;
}

pub struct Scripted<D> {
    value: String,
    dialect: PhantomData<D>,
}

impl<D: Dialect> Scripted<D> {
    async fn run_config(key: &str) -> Result<String> {
        D::SHELL.run(context().config(key).unwrap_or_default()).await
    }
}

impl<D: Dialect> Component for Scripted<D> {
    fn abortable() -> bool {
        plain(&std::env::var("ABORTABLE").unwrap_or_default()).unwrap() == "true"
    }

    async fn start(components: Components, context: Context) -> Result<Self> {
        commands::connect::<Self>(components, context);
        Ok(Scripted { value: Self::run_config("start").await?, dialect: PhantomData })
    }

    fn value(&self) -> Option<String> {
        Some(self.value.clone()).filter(|value| !value.is_empty())
    }

    async fn stop(&self) -> Result<()> {
        Self::run_config("stop").await.map(drop)
    }
}

impl<D: Dialect> Callable for Scripted<D> {
    async fn call(&self, operation: &str, payload: Vec<u8>) -> Result<Vec<u8>> {
        match operation {
            "echo" => Ok(payload),
            _ => Ok(D::SHELL.run(String::from_utf8(payload)?).await?.into()),
        }
    }
}

impl<D: Dialect> Worker for Scripted<D> {
    async fn work(&self) -> Result<Next> {
        Ok(match Self::run_config("work").await?.lines().last().map(str::parse) {
            Some(Ok(0)) => Next::Now,
            Some(Ok(pause)) => Next::After(Duration::from_millis(pause)),
            _ => Next::Done,
        })
    }
}

impl<D: Dialect> handler::Guest for Scripted<D> {
    async fn handle(request: Request) -> Result<Response, ErrorCode> {
        exchange::serve(D::SHELL, request, context().config("handler")).await
    }
}

/// Makes the calling crate an async scripted component with the given commands.
#[macro_export]
macro_rules! scripted {
    ($commands:path) => {
        struct Guest;

        impl $crate::Dialect for Guest {
            const SHELL: async_script::Shell = async_script::Shell::new(|command| Box::pin($commands(command)));
        }

        type Handler = $crate::Scripted<Guest>;
        cotillion_sdk_async::component!($crate::Scripted<Guest>: Callable, Worker, Hooks);
        cotillion_sdk_async::wasip3::http::service::export!(Handler with_types_in cotillion_sdk_async::wasip3);

        /// A component calls this export of its core module while it is being instantiated.
        #[unsafe(no_mangle)]
        extern "C" fn _initialize() {
            // libc has no environment until its constructors have run.
            cotillion_sdk_async::wit_bindgen::rt::run_ctors_once();
            async_script::plain(&std::env::var("INSTANTIATE").unwrap_or_default()).unwrap();
        }
    };
}
