//! Reloads and restarts in a seeded order, which overlap, and change each component's mode, size and kind of guest.

use cotillion_test_support::Load;
use fastrand::Rng;

use super::*;
use crate::start;

const NAMES: [&str; 3] = ["db", "middle", "api"];

/// A new version of the component at this position.
fn random_version(position: usize, version: u32, rng: &mut Rng) -> String {
    let (guest, keys) = match position {
        0 => ("scripted", "uses = []"),
        1 if rng.bool() => ("linked", "uses = ['db']\nconfig.start = 'new kept (say)'"),
        1 => ("linked", "uses = ['db']"),
        _ => ("linked", "uses = ['db', 'middle']\nlisten = '127.0.0.1:0'\nconfig.start = 'call middle link say x'"),
    };
    let guest = format!("{}{guest}", if rng.bool() { "async_" } else { "" });
    let keys = format!("{keys}\ninstances = {}\n{}", rng.u32(1..4), MODES[rng.usize(..2)]);
    component(NAMES[position], &guest, version, &keys)
}

#[test]
fn no_request_fails_whatever_the_order() {
    // An async instance's requests share its slots, so each of these has one client.
    let requests = [
        "link say ok",
        "sleep 5; call middle (sleep 2; link say ok)",
        "reserve tx (say); sleep 10; use tx say ok; close tx",
        "open cursor (say); sleep 5; quiet call middle link say x; use cursor say ok; close cursor",
    ];
    for seed in 0..2 {
        let mut rng = Rng::with_seed(seed);
        let mut tables = [0, 1, 2].map(|position| random_version(position, 0, &mut rng));
        let mut host = start(&format!("{PATIENT}{}", tables.concat()));
        let loads = requests.map(|request| Load::begin(host.address("api"), request, 1));
        let mut commands = Vec::new();
        for version in 1..=30 {
            let position = rng.usize(..3);
            let command = if rng.u8(..3) == 0 {
                commands.push_mut(begin_ctl(&host, &["restart", NAMES[position]]))
            } else {
                for position in [position, rng.usize(..3)] {
                    tables[position] = random_version(position, version, &mut rng);
                }
                rewrite(&host, &format!("{PATIENT}{}", tables.concat()));
                commands.push_mut(begin_ctl(&host, &["reload"]))
            };
            if rng.bool() {
                command.wait_exit();
            }
        }
        for mut command in commands {
            assert_eq!(command.wait_exit(), 0, "seed {seed}: {}", command.log());
        }
        loads.into_iter().for_each(|load| load.expect_only("ok"));
        assert_ends_with_no_failure(&mut host);
    }
}
