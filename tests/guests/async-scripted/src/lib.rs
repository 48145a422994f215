use async_component::{Dialect, commands, context};
use async_script::plain;
use cotillion_sdk_async::{Reservation, describe};
use exports::test::scripted::things::{self, ThingBorrow};

async_component::scripted!(commands);
cotillion_sdk_async::generate!(world: "provider");
export!(Guest);

async fn run(script: String) -> Result<String, String> {
    Guest::SHELL.run(script).await.map_err(describe)
}

impl things::Guest for Guest {
    type Thing = Thing;

    async fn run(script: String) -> Result<String, String> {
        run(script).await
    }

    fn run_or_trap(script: String) -> String {
        plain(&script).unwrap()
    }

    async fn pair(a: ThingBorrow<'_>, b: ThingBorrow<'_>) -> Result<String, String> {
        Ok(format!("{} {}", a.get::<Thing>().number, b.get::<Thing>().number))
    }

    async fn consume(_: things::Thing) -> Result<(), String> {
        Ok(())
    }
}

struct Thing {
    number: String,
    on_drop: String,
    reservation: Option<Reservation>,
}

impl things::GuestThing for Thing {
    fn new(on_drop: String) -> Self {
        Thing { number: plain("count things").unwrap(), on_drop, reservation: None }
    }

    async fn open(on_drop: String, on_open: String, reserve: bool) -> Result<things::Thing, String> {
        run(on_open).await?;
        let mut thing = Thing::new(on_drop);
        thing.reservation = reserve.then(|| context().reserve());
        Ok(things::Thing::new(thing))
    }

    async fn run(&self, script: String) -> Result<String, String> {
        run(format!("set thing {}; {script}", self.number)).await
    }
}

impl Drop for Thing {
    fn drop(&mut self) {
        plain(&format!("set thing {}; {}", self.number, self.on_drop)).unwrap();
    }
}
