use cotillion_sdk::{Callable, Component, Components, Context, Result};
use exports::bench::calls::target::{Guest, Point};

cotillion_sdk::generate!(path: ["../../../wit", "../../wit"], world: "bench:calls/callee");

struct Callee;

impl Component for Callee {
    fn start(_: Components, _: Context) -> Result<Self> {
        Ok(Callee)
    }
}

impl Callable for Callee {
    fn call(&mut self, _: &str, payload: Vec<u8>) -> Result<Vec<u8>> {
        Ok(payload)
    }
}

impl Guest for Callee {
    fn add(a: u32, b: u32) -> u32 {
        a.wrapping_add(b)
    }

    fn echo(bytes: Vec<u8>) -> Vec<u8> {
        bytes
    }

    fn echo_points(points: Vec<Point>) -> Vec<Point> {
        points
    }
}

cotillion_sdk::component!(Callee: Callable);
export!(Callee);
