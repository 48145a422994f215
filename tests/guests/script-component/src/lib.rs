//! A component that runs a script in every phase. tests/README.md says where each script comes from.

mod commands;

use std::marker::PhantomData;
use std::time::Duration;

use cotillion_sdk::wasip2::exports::http::incoming_handler;
use cotillion_sdk::wasip2::http::types::{IncomingRequest, ResponseOutparam};
use cotillion_sdk::{Callable, Component, Components, Context, Next, Result, Worker};
use script::Shell;

pub use commands::{context, run as commands};

/// Has the guide's examples compiled with the doc tests.
#[cfg(doctest)]
#[doc = include_str!("../../../../docs/components.md")]
struct Guide;

/// Names the commands of one guest.
pub trait Dialect: 'static {
    const SHELL: Shell;
}

pub struct Scripted<D> {
    value: String,
    dialect: PhantomData<D>,
}

impl<D: Dialect> Scripted<D> {
    fn run_config(key: &str) -> Result<String> {
        D::SHELL.run(&context().config(key).unwrap_or_default())
    }
}

impl<D: Dialect> Component for Scripted<D> {
    fn abortable() -> bool {
        D::SHELL.run_env("ABORTABLE").unwrap() == "true"
    }

    fn start(components: Components, context: Context) -> Result<Self> {
        commands::connect::<Self>(components, context);
        Ok(Scripted { value: Self::run_config("start")?, dialect: PhantomData })
    }

    fn value(&self) -> Option<String> {
        Some(self.value.clone()).filter(|value| !value.is_empty())
    }

    fn stop(&mut self) -> Result<()> {
        Self::run_config("stop").map(drop)
    }
}

impl<D: Dialect> Callable for Scripted<D> {
    fn call(&mut self, operation: &str, payload: Vec<u8>) -> Result<Vec<u8>> {
        match operation {
            "echo" => Ok(payload),
            _ => Ok(D::SHELL.run(str::from_utf8(&payload)?)?.into()),
        }
    }
}

impl<D: Dialect> Worker for Scripted<D> {
    fn work(&mut self) -> Result<Next> {
        Ok(match Self::run_config("work")?.lines().last().map(str::parse) {
            Some(Ok(0)) => Next::Now,
            Some(Ok(pause)) => Next::After(Duration::from_millis(pause)),
            _ => Next::Done,
        })
    }
}

impl<D: Dialect> incoming_handler::Guest for Scripted<D> {
    fn handle(request: IncomingRequest, out: ResponseOutparam) {
        let default = |path: &str| context().config(path).or_else(|| context().config("handler"));
        script::exchange::serve(D::SHELL, request, out, default);
    }
}

/// Makes the calling crate a scripted component with the given commands.
#[macro_export]
macro_rules! scripted {
    ($commands:path) => {
        struct Guest;

        impl $crate::Dialect for Guest {
            const SHELL: script::Shell = script::Shell($commands);
        }

        type Handler = $crate::Scripted<Guest>;
        cotillion_sdk::component!($crate::Scripted<Guest>: Callable, Worker, Hooks);
        cotillion_sdk::wasip2::http::proxy::export!(Handler with_types_in cotillion_sdk::wasip2);

        /// A component calls this export of its core module while it is being instantiated.
        #[unsafe(no_mangle)]
        extern "C" fn _initialize() {
            // libc has no environment until then.
            cotillion_sdk::wit_bindgen::rt::run_ctors_once();
            script::Shell($commands).run_env("INSTANTIATE").unwrap();
        }
    };
}
