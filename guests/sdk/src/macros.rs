/// Exports a [`Component`](crate::Component), with the optional exports named after the colon.
///
/// | Name | Exports | Needs |
/// |---|---|---|
/// | `Callable` | `cotillion:lifecycle/callable` | [`Callable`](crate::Callable) |
/// | `Worker` | `cotillion:lifecycle/worker` | [`Worker`](crate::Worker) |
/// | `Hooks` | `cotillion:lifecycle/hooks` | calls to [`Context::register`](crate::Context::register) |
/// | `Handler` | `wasi:http/incoming-handler` | [`http::Handler`](crate::http::Handler) |
#[macro_export]
macro_rules! component {
    ($($input:tt)*) => { $crate::__component!($crate; $($input)*); };
}

/// Implements `component!` for both SDKs, whose `bindings` modules have the same shape.
#[doc(hidden)]
#[macro_export]
macro_rules! __component {
    ($sdk:ident; $component:ty $(: $($export:ident),+ $(,)?)?) => {
        const _: () = {
            type CotillionExports = $sdk::Exported<$component>;
            $crate::__component!(@export $sdk CotillionExports lifecycle);
            $($($crate::__component!(@choose $sdk CotillionExports $export);)+)?
        };
    };
    (@choose $sdk:ident $ty:ident Callable) => { $crate::__component!(@export $sdk $ty callable); };
    (@choose $sdk:ident $ty:ident Worker) => { $crate::__component!(@export $sdk $ty worker); };
    (@choose $sdk:ident $ty:ident Hooks) => { $crate::__component!(@export $sdk $ty hooks); };
    (@choose $sdk:ident $ty:ident Handler) => {
        $sdk::bindings::handler::export!($ty with_types_in $sdk::bindings::wasi);
    };
    (@choose $sdk:ident $ty:ident $other:ident) => {
        compile_error!(concat!(
            "`", stringify!($other), "` is not an export: choose from Callable, Worker, Hooks and Handler"
        ));
    };
    (@export $sdk:ident $ty:ident $world:ident) => {
        $sdk::bindings::$world::export!($ty with_types_in $sdk::bindings::$world);
    };
}

/// Generates bindings for a world of your own, which lists only your interfaces.
///
/// It takes the options of [`wit_bindgen::generate!`], without the braces. Imports become
/// functions. For exports, implement the generated `Guest` traits, reach the component's state
/// with [`Component::with`](crate::Component::with), and call the generated `export!`.
#[macro_export]
macro_rules! generate {
    ($($option:tt)*) => {
        $crate::wit_bindgen::generate!({
            runtime_path: "::cotillion_sdk::wit_bindgen::rt",
            bitflags_path: "::cotillion_sdk::wit_bindgen::rt::bitflags",
            generate_all,
            $($option)*
        });
    };
}
