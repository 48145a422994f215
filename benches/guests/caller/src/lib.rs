//! `GET /KIND/SIZE/CALLS` makes that many calls, and answers with the seconds that they took.
//! For the kind `first`, `SIZE` is the number of the member to call once.

use std::time::Instant;

use bench::calls::target::{self, Point};
use bench::calls::targets;
use cotillion_sdk::http::{Body, Handler, Incoming, Request, Response};
use cotillion_sdk::{Component, Components, Context, Handle, Result, bail, ensure};

cotillion_sdk::generate!(path: ["../../../wit", "../../wit"], world: "bench:calls/caller");

struct Caller {
    callee: Handle,
}

impl Component for Caller {
    fn start(components: Components, _: Context) -> Result<Self> {
        Ok(Caller { callee: components.get("callee")? })
    }
}

impl Handler for Caller {
    fn handle(&mut self, request: Request<Incoming>) -> Result<Response<Body>> {
        let ["", kind, size, calls] = request.uri().path().split('/').collect::<Vec<_>>()[..] else {
            bail!("the path is /KIND/SIZE/CALLS");
        };
        let (size, calls): (u32, u32) = (size.parse()?, calls.parse()?);
        let bytes: Vec<_> = (0..size).map(|index| (index % 251) as u8).collect();
        let seconds = match kind {
            "scalar" => time(calls, || Ok(target::add(size, 1)), |sum| sum == size + 1),
            "handle" => time(calls, || Ok(self.callee.call("", &bytes)?), |echo| echo == bytes),
            "bytes" => time(calls, || Ok(target::echo(&bytes)), |echo| echo == bytes),
            "dispatched" => time(calls, || Ok(targets::add("m0", size, 1)?), |sum| sum == size + 1),
            "dispatched-bytes" => time(calls, || Ok(targets::echo("m0", &bytes)?), |echo| echo == bytes),
            "first" => {
                let (name, began) = (format!("m{size}"), Instant::now());
                ensure!(targets::add(&name, 1, 2)? == 3, "the member's answer is wrong");
                Ok(began.elapsed().as_secs_f64())
            }
            "points" => {
                let points: Vec<_> = (0..size).map(|x| Point { x, y: x }).collect();
                time(calls, || Ok(target::echo_points(&points)), |echo| echo.iter().map(|it| it.y).eq(0..size))
            }
            _ => bail!("{kind} is not a kind of call"),
        }?;
        Ok(Response::new(seconds.to_string().into()))
    }
}

/// One more call comes first, to check the answer and to grow both memories.
fn time<T>(calls: u32, call: impl Fn() -> Result<T>, is_right: impl FnOnce(T) -> bool) -> Result<f64> {
    ensure!(is_right(call()?), "the callee's answer is wrong");
    let began = Instant::now();
    for _ in 0..calls {
        call()?;
    }
    Ok(began.elapsed().as_secs_f64())
}

cotillion_sdk::component!(Caller: Handler);
