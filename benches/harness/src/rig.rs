//! Where the contenders are, and how they take turns.

use std::path::PathBuf;
use std::process::Command;

use cotillion_test_support::Project;

use crate::measure::Samples;

/// What every row measures with.
pub struct Rig {
    quick: bool,
    rounds: u32,
    /// target/dist or target/debug, which holds the host, and this program in `examples`.
    programs: PathBuf,
}

impl Rig {
    pub fn new(quick: bool, rounds: u32) -> Self {
        let programs = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned();
        Rig { quick, rounds: if quick { 1 } else { rounds }, programs }
    }

    /// How much work to do.
    pub fn size<T>(&self, full: T, quick: T) -> T {
        if self.quick { quick } else { full }
    }

    /// A scratch folder with this manifest. The host and `wasmtime` keep their caches across projects.
    pub fn project(&self, manifest: &str) -> Project {
        let project = Project::new(self.programs.join("cotillion-host"));
        project.manifest(manifest);
        project
    }

    /// The `wasmtime` command, which a quick run does without.
    pub fn wasmtime(&self) -> Option<PathBuf> {
        self.size(Some(self.programs.with_file_name("peers").join("bin/wasmtime")), None)
    }

    /// The same for `workerd`.
    pub fn workerd(&self) -> Option<PathBuf> {
        self.size(Some(self.programs.with_file_name("peers").join("node_modules/workerd/bin/workerd")), None)
    }

    /// The program that times calls to an Extism plugin.
    pub fn extism(&self) -> PathBuf {
        self.programs.with_file_name("peers").join("extism/echo")
    }

    /// The web app's native twin.
    pub fn axum(&self) -> Command {
        Command::new(self.programs.with_file_name("peers").join(self.size("release", "debug")).join("axum-orders"))
    }

    /// Measures each contender once a round, and gives the `N` series of each.
    ///
    /// Each round begins one contender further on, so that neither drift nor position favours any.
    pub fn alternate<C, const N: usize>(
        &self,
        contenders: &[C],
        mut measure: impl FnMut(&C) -> [f64; N],
    ) -> Vec<[Samples; N]> {
        let mut results = vec![[const { Samples::new() }; N]; contenders.len()];
        for round in 0..self.rounds as usize {
            for turn in 0..contenders.len() {
                let index = (round + turn) % contenders.len();
                for (series, value) in results[index].iter_mut().zip(measure(&contenders[index])) {
                    series.push(value);
                }
            }
        }
        results
    }

    /// As [`alternate`](Self::alternate), for a measure that has no peer.
    pub fn repeat<const N: usize>(&self, mut measure: impl FnMut() -> [f64; N]) -> [Samples; N] {
        self.alternate(&[()], |()| measure()).remove(0)
    }
}
