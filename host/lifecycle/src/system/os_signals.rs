//! Stopping and exiting on the operating system's signals.

use std::io;

use tokio::signal::unix::{SignalKind, signal};

use super::System;

impl System {
    /// Stops on each such signal, and keeps the process.
    pub fn stop_on(&self, kind: SignalKind) -> io::Result<()> {
        self.on_signal(kind, |system, name| drop(system.stop_because(name)))
    }

    /// [Exits](Self::exit) on such a signal. During an exit, SIGINT
    /// [forces](Self::force_exit) it and any other joins it.
    pub fn exit_on(&self, kind: SignalKind) -> io::Result<()> {
        self.on_signal(kind, move |system, name| {
            if kind == SignalKind::interrupt() && system.is_exiting() {
                system.force_exit();
            } else {
                system.exit(name);
            }
        })
    }

    fn on_signal(&self, kind: SignalKind, act: impl Fn(&Self, &str) + Send + 'static) -> io::Result<()> {
        let mut signals = signal(kind)?;
        let (system, name) = (self.clone(), name(kind));
        tokio::spawn(async move {
            while signals.recv().await.is_some() {
                act(&system, &name);
            }
        });
        Ok(())
    }
}

fn name(kind: SignalKind) -> String {
    let known = [
        (SignalKind::terminate(), "SIGTERM"),
        (SignalKind::interrupt(), "SIGINT"),
        (SignalKind::hangup(), "SIGHUP"),
        (SignalKind::quit(), "SIGQUIT"),
        (SignalKind::user_defined1(), "SIGUSR1"),
        (SignalKind::user_defined2(), "SIGUSR2"),
    ];
    match known.iter().find(|(known, _)| *known == kind) {
        Some((_, name)) => (*name).to_owned(),
        None => format!("signal {}", kind.as_raw_value()),
    }
}
