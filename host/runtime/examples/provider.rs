//! A Rust program gives guests a typed interface of its own. Build them with `scripts/build-guests`, then:
//!
//! ```sh
//! cargo run --example provider
//! ```

use bindings::example::pipeline::types::Download;
use cotillion_lifecycle::BoxError;
use cotillion_runtime::{Host, Loader, Manifest, Provider};
use tokio::sync::mpsc;

mod bindings {
    wasmtime::component::bindgen!({ path: "../../examples/embedded/wit", world: "source" });
}

fn manifest(label: &str) -> Result<Manifest, BoxError> {
    let text = format!(
        r#"
        [components.ledger]
        wasm = "builtin:ledger"
        config.label = "{label}"

        [components.feed]
        wasm = "target/wasm/embedded_feed.wasm"
        config.pause-ms = 100
        "#
    );
    Ok(Manifest::parse(&text, ".")?)
}

struct Ledger {
    label: String,
    entries: mpsc::Sender<String>,
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let (entries, mut written) = mpsc::channel(16);
    let ledger = Provider::new(move |_, mut config| {
        let (label, entries) = (config.remove("label"), entries.clone());
        async { Ok(Ledger { label: label.ok_or("config.label is missing")?, entries }) }
    })
    .function("example:pipeline/stage@1.0.0", "push", async |ledger, (download,): (Download,)| {
        let entry = format!("{}: download {} by {}", ledger.label, download.id, download.user);
        ledger.entries.send(entry).await.map_err(|error| error.to_string())
    });

    let host = Host::new(Loader::new().provider("ledger", ledger).load(manifest("first")?).await?);
    host.system().start().await?;
    for count in 1..=6 {
        println!("{}", written.recv().await.ok_or("the ledger has gone")?);
        if count == 3 {
            // The provider is replaced like any component. The guest keeps running, and keeps its count.
            host.reload(manifest("second")?, None).await?;
        }
    }
    host.system().stop().await?;
    Ok(())
}
