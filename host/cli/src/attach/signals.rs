//! Passes signals on to the process that this command stands in for.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use bulkhead_node::client::Sender;
use bulkhead_node::protocol::Input;
use bulkhead_node::state::Exit;
use signal_hook::consts::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use super::terminal;
use crate::output::warn;

const FORWARDED: [i32; 8] = [SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, SIGTERM, SIGWINCH];

/// A first process ignores signals that it has no handler for, so Ctrl-C needs a last resort: this
/// many in this time end the command, and with it the compartment.
const INSISTENCE: (usize, Duration) = (3, Duration::from_secs(2));

pub struct Forwarder {
    stopped: Arc<AtomicBool>,
}

impl Forwarder {
    pub fn start(daemon: Sender, has_terminal: bool) -> io::Result<Self> {
        let signals = Signals::new(FORWARDED)?;
        let stopped = Arc::new(AtomicBool::new(false));
        let forwarder = Self { stopped: stopped.clone() };
        thread::Builder::new().spawn(move || forward(signals, &daemon, has_terminal, &stopped))?;
        Ok(forwarder)
    }

    /// From now on a signal does to this command what it does to any other.
    pub fn stop(self) {
        self.stopped.store(true, Ordering::Relaxed);
    }
}

fn forward(mut signals: Signals, daemon: &Sender, has_terminal: bool, stopped: &AtomicBool) {
    let (count, period) = INSISTENCE;
    let mut interrupts = Vec::new();
    for signal in &mut signals {
        if signal == SIGWINCH && has_terminal {
            daemon.send(&Input::Resize(terminal::size()));
            continue;
        }
        if stopped.load(Ordering::Relaxed) && signal != SIGWINCH {
            terminal::restore();
            let _ = emulate_default_handler(signal);
        }
        if signal == SIGINT {
            interrupts.retain(|then: &Instant| then.elapsed() < period);
            interrupts.push(Instant::now());
            if interrupts.len() == count {
                terminal::restore();
                warn(format_args!("interrupted {count} times; killing the command"));
                std::process::exit(Exit::KILLED.into());
            }
        }
        daemon.send(&Input::Signal(signal as u8));
    }
}
