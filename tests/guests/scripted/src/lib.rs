use cotillion_sdk::{Reservation, describe};
use exports::test::scripted::things::{self, ThingBorrow};
use script_component::{Dialect, commands, context};

script_component::scripted!(commands);
cotillion_sdk::generate!(world: "provider");
export!(Guest);

fn run(script: &str) -> Result<String, String> {
    Guest::SHELL.run(script).map_err(describe)
}

impl things::Guest for Guest {
    type Thing = Thing;

    fn run(script: String) -> Result<String, String> {
        run(&script)
    }

    fn run_or_trap(script: String) -> String {
        run(&script).unwrap()
    }

    fn pair(a: ThingBorrow<'_>, b: ThingBorrow<'_>) -> Result<String, String> {
        Ok(format!("{} {}", a.get::<Thing>().number, b.get::<Thing>().number))
    }

    fn consume(_: things::Thing) -> Result<(), String> {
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
        Thing { number: run("count things").unwrap(), on_drop, reservation: None }
    }

    fn open(on_drop: String, on_open: String, reserve: bool) -> Result<things::Thing, String> {
        run(&on_open)?;
        let mut thing = Thing::new(on_drop);
        thing.reservation = reserve.then(|| context().reserve());
        Ok(things::Thing::new(thing))
    }

    fn run(&self, script: String) -> Result<String, String> {
        run(&format!("set thing {}; {script}", self.number))
    }
}

impl Drop for Thing {
    fn drop(&mut self) {
        things::GuestThing::run(self, self.on_drop.clone()).unwrap();
    }
}
