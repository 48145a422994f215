/// Exports a [`Component`](crate::Component), with the optional exports named after the colon.
///
/// | Name | Exports | Needs |
/// |---|---|---|
/// | `Callable` | `cotillion:lifecycle-async/callable` | [`Callable`](crate::Callable) |
/// | `Worker` | `cotillion:lifecycle-async/worker` | [`Worker`](crate::Worker) |
/// | `Hooks` | `cotillion:lifecycle-async/hooks` | calls to [`Context::register`](crate::Context::register) |
/// | `Handler` | `wasi:http/handler@0.3` | [`http::Handler`](crate::http::Handler) |
#[macro_export]
macro_rules! component {
    ($($input:tt)*) => { $crate::__component!($crate; $($input)*); };
}

/// Generates bindings for a world of your own, which lists only your interfaces.
///
/// It takes the options of [`wit_bindgen::generate!`], without the braces. Each `async func` becomes
/// an `async fn`. For exports, implement the generated `Guest` traits, reach the component's state
/// with [`Component::current`](crate::Component::current), and call the generated `export!`.
#[macro_export]
macro_rules! generate {
    ($($option:tt)*) => {
        $crate::wit_bindgen::generate!({
            runtime_path: "::cotillion_sdk_async::wit_bindgen::rt",
            bitflags_path: "::cotillion_sdk_async::wit_bindgen::rt::bitflags",
            generate_all,
            $($option)*
        });
    };
}
