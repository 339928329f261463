//! The compartment's random numbers: ChaCha20, seeded by the host.

use chacha20::ChaCha20Rng;
use chacha20::rand_core::{Rng, SeedableRng};

use crate::{Mutex, MutexGuard, Result, UserSlice};

static GENERATOR: Mutex<Option<ChaCha20Rng>> = Mutex::new(None);

/// While this lasts, nobody draws a number.
pub struct Held(MutexGuard<'static, Option<ChaCha20Rng>>);

pub fn hold() -> Held {
    Held(GENERATOR.lock())
}

impl Held {
    pub fn seed(mut self, seed: [u8; 32]) {
        *self.0 = Some(ChaCha20Rng::from_seed(seed));
    }
}

pub fn fill(buffer: &mut [u8]) {
    GENERATOR.lock().as_mut().expect("seeded at start-up").fill_bytes(buffer);
}

pub fn number() -> u64 {
    let mut bytes = [0; 8];
    fill(&mut bytes);
    u64::from_ne_bytes(bytes)
}

/// Returns how much it filled before a fault, if that is anything.
pub fn fill_user(buffer: UserSlice) -> Result<usize> {
    let mut done = 0;
    while done < buffer.len() {
        let mut chunk = [0; 256];
        let chunk = &mut chunk[..(buffer.len() - done).min(256)];
        fill(chunk);
        match buffer.skip(done).write(chunk) {
            Ok(count) => done += count,
            Err(errno) if done == 0 => return Err(errno),
            Err(_) => break,
        }
    }
    Ok(done)
}
