//! One case's choices.

use std::fmt::Debug;
use std::ops::{Deref, DerefMut};

use fastrand::Rng;

use crate::Tally;

pub struct Case<'a> {
    random: Rng,
    tally: &'a mut Tally,
}

impl<'a> Case<'a> {
    pub(crate) fn new(seed: u64, tally: &'a mut Tally) -> Self {
        Case { random: Rng::with_seed(seed), tally }
    }

    /// Notes an attempt, and whether the code under test went through with it.
    pub fn count(&mut self, kind: impl Debug, succeeded: bool) {
        self.tally.add(format!("{kind:?}"), succeeded);
    }

    pub fn one_in(&mut self, times: u32) -> bool {
        self.u32(..times) == 0
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.usize(..choices.len())].clone()
    }

    /// A number at or near a power of two, or as far below 2^64.
    pub fn edge(&mut self) -> u64 {
        let any = self.u32(..64);
        let power = 1u64.unbounded_shl(self.pick(&[any, any, 12, 16, 31, 32, 47, 48, 63, 64, 64]));
        power.wrapping_add_signed(self.pick(&[0, 0, -1, -1, 1, -8, -4096, 4096]))
    }

    /// One of those, or now and then an [`edge`](Self::edge).
    pub fn mostly(&mut self, usual: &[u64]) -> u64 {
        if self.one_in(12) { self.edge() } else { self.pick(usual) }
    }

    pub fn bytes(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.fill(&mut bytes);
        bytes
    }

    /// Changes a bit, a byte or a little-endian field, or copies one part over another.
    pub fn mutate(&mut self, bytes: &mut [u8]) {
        if bytes.is_empty() {
            return;
        }
        let (at, from) = (self.usize(..bytes.len()), self.usize(..bytes.len()));
        let width = self.pick(&[2, 4, 4, 8]);
        let field = at - at % width.min(4);
        let width = width.min(bytes.len() - field.max(from));
        match self.u8(..6) {
            0 => bytes[at] ^= 1 << self.u8(..8),
            1 => bytes[at] = self.u8(..),
            2 => bytes[at] = bytes[at].wrapping_add_signed(self.i8(-4..=4)),
            3 => bytes.copy_within(from..from + width, field),
            _ => bytes[field..][..width].copy_from_slice(&self.edge().to_le_bytes()[..width]),
        }
    }
}

impl Deref for Case<'_> {
    type Target = Rng;

    fn deref(&self) -> &Rng {
        &self.random
    }
}

impl DerefMut for Case<'_> {
    fn deref_mut(&mut self) -> &mut Rng {
        &mut self.random
    }
}
