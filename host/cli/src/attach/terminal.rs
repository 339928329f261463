//! The user's terminal: its size, and raw mode.

use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{OptionalActions, Termios, isatty, tcgetattr, tcgetwinsize, tcsetattr};

/// Global, since a signal can end the command from another thread.
static COOKED: Mutex<Option<Termios>> = Mutex::new(None);

/// Rows in the high half, and columns in the low. Zero without a terminal.
pub fn size() -> u32 {
    let size = [stdout(), stdin(), stderr()].into_iter().find_map(|fd| tcgetwinsize(fd).ok());
    size.map_or(0, |size| u32::from(size.ws_row) << 16 | u32::from(size.ws_col))
}

pub fn require() -> Result<()> {
    ensure!(isatty(stdin()), "the input device is not a TTY; leave out -t or -i");
    Ok(())
}

/// While it lives, every key goes to the compartment, whose own terminal gives it a meaning.
pub struct Raw(());

impl Raw {
    pub fn enter() -> Result<Self> {
        let mut cooked = COOKED.lock().unwrap_or_else(PoisonError::into_inner);
        let mut modes = cooked.insert(tcgetattr(stdin())?).clone();
        modes.make_raw();
        tcsetattr(stdin(), OptionalActions::Now, &modes).context("cannot set the terminal up")?;
        Ok(Self(()))
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        restore();
    }
}

pub fn restore() {
    if let Some(modes) = COOKED.lock().unwrap_or_else(PoisonError::into_inner).take() {
        let _ = tcsetattr(stdin(), OptionalActions::Now, &modes);
    }
}
