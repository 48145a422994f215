//! Wasm and native components in one system. Build the guests with `scripts/build-guests`, then:
//!
//! ```sh
//! cargo run --example mixed
//! ```

use cotillion_lifecycle::{BoxError, Component, System};
use cotillion_runtime::{Handle, Loader, Manifest};

const MANIFEST: &str = r#"
    [components.tally]
    wasm = "target/wasm/hello_tally.wasm"
"#;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let plan = Loader::new().load(Manifest::parse(MANIFEST, ".")?).await?;

    let reader = Component::new("reader").start(|context| async move {
        let tally = context.get::<Handle>("tally")?;
        tally.call("add", "partners change, partners return").await?;
        println!("{}", String::from_utf8(tally.call("top", "1").await?)?);
        Ok(())
    });

    let system = System::builder().step(plan.steps()).step(reader).build()?;
    system.start().await?;
    system.stop().await?;
    Ok(())
}
