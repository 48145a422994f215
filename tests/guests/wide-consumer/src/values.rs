use std::fmt::Debug;

use cotillion_sdk::{Error, Result, ensure};
use fastrand::Rng;

use crate::random::{Random, any};
use crate::test::wide::values::{self, Mixed, Point, Scalars, Track, Tree};

type Packed = (Vec<bool>, Vec<char>, Vec<f32>, Vec<(u8, u64)>);

/// Sends a random value through every function, `rounds` times. Gives the number of values that matched.
pub fn echo_values(seed: u64, rounds: u32) -> Result<String> {
    let mut trial = Trial { rng: Rng::with_seed(seed), matched: 0 };
    for _ in 0..rounds {
        trial.echo(|&value| values::echo_scalars(value))?;
        trial.echo(values::echo_mixed)?;
        trial.echo(|&value| values::echo_marks(value))?;
        trial.echo(|&value| values::echo_float(value))?;
        trial.echo(|&value| values::echo_small(value))?;
        trial.echo(|(a, b, c, d): &Packed| values::echo_packed((a, b, c, d)))?;
        trial.echo(values::echo_tree)?;
        trial.echo(|forest: &Vec<Tree>| values::echo_forest(forest))?;
        trial.echo(|(a, b, c, d): &(Scalars, Mixed, String, Scalars)| values::echo_spilled(*a, b, c, *d))?;
    }
    Ok(trial.matched.to_string())
}

struct Trial {
    rng: Rng,
    matched: u32,
}

impl Trial {
    /// Compares what the provider saw too, because a fault on the way there may be undone on the way back.
    /// Values are compared as text, in which NaN equals itself and 0.0 differs from -0.0.
    fn echo<T: Random + Debug>(&mut self, function: impl Fn(&T) -> T) -> Result<()> {
        let value = any(&mut self.rng);
        let (sent, returned, seen) = (format!("{value:?}"), format!("{:?}", function(&value)), values::seen());
        ensure!(seen == sent, "sent {sent}\n but the provider saw {seen}");
        ensure!(returned == sent, "sent {sent}\n but got back {returned}");
        self.matched += 1;
        Ok(())
    }
}

/// Sends random bytes there and back, beside other arguments and then bare. Gives what the provider saw.
pub fn echo_bytes(length: usize) -> Result<String> {
    let mut bytes = vec![0; length];
    Rng::with_seed(1).fill(&mut bytes);
    let returned = values::echo_keyed("key", &bytes, 7).map_err(Error::msg)?;
    ensure!(returned.as_ref() == Some(&bytes), "the bytes changed inside a result");
    ensure!(values::echo_bytes(&bytes) == bytes, "the bare bytes changed");
    Ok(values::seen())
}

/// Sends two tracks of `length` points there and back. Gives the number of points that matched.
pub fn echo_tracks(length: u32) -> Result<String> {
    let point = |n: u32| Point { x: n as u16, y: (n >> 8) as i16, height: n as f32 };
    let track = |from| Track { name: format!("from {from}"), points: Some((from..from + length).map(point).collect()) };
    let sent = [track(0), track(7)];
    let returned = values::echo_tracks(&sent).map_err(Error::msg)?;
    let points = |tracks: &[Track]| -> Vec<_> {
        tracks.iter().flat_map(|track| track.points.iter().flatten()).map(|it| (it.x, it.y, it.height)).collect()
    };
    let returned = points(&returned);
    ensure!(returned == points(&sent), "the points changed");
    Ok(returned.len().to_string())
}
