//! Names, link targets and other short strings that never change.

use alloc::sync::Arc;
use core::ops::Deref;

/// Cloning never allocates, and neither does taking a string from the image.
#[derive(Clone)]
pub(crate) enum Bytes {
    Static(&'static [u8]),
    Shared(Arc<[u8]>),
}

impl Bytes {
    pub const EMPTY: Bytes = Bytes::Static(b"");

    pub fn copy(bytes: &[u8]) -> Self {
        Self::Shared(bytes.into())
    }
}

impl Deref for Bytes {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Static(bytes) => bytes,
            Self::Shared(bytes) => bytes,
        }
    }
}

/// A name, with what a lookup needs to hash and compare it a word at a time.
#[derive(Clone, Copy)]
pub(crate) struct Key<'a> {
    name: &'a [u8],
    pub hash: u64,
}

impl<'a> Key<'a> {
    #[inline]
    pub fn new(name: &'a [u8]) -> Self {
        let words = name.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        let hash = words.fold(name.len() as u64, mix);
        Self { name, hash: mix(hash, ending(name)) }
    }

    #[inline]
    pub fn is(self, other: &[u8]) -> bool {
        self.name.len() == other.len()
            && ending(self.name) == ending(other)
            && self.name.as_chunks::<8>().0.iter().zip(other.as_chunks().0).all(|(a, b)| a == b)
    }
}

/// Folding the product's halves spreads each input bit to both ends, and the table uses both.
#[inline]
pub(crate) fn mix(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash.rotate_left(32) ^ word) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

/// Covers every byte that the name's whole words leave out.
#[inline]
fn ending(name: &[u8]) -> u64 {
    match *name {
        [] => 0,
        [.., a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
        [a, b, c, d, ..] => {
            let last = name.last_chunk().map_or(0, |last| u32::from_le_bytes(*last));
            u64::from(last) << 32 | u64::from(u32::from_le_bytes([a, b, c, d]))
        }
        [a, b, c] => u32::from_le_bytes([a, b, c, 0]).into(),
        [a, b] => u16::from_le_bytes([a, b]).into(),
        [a] => a.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_of_a_name_counts() {
        for length in 1..40 {
            let name = vec![b'a'; length];
            assert!(Key::new(&name).is(&name.clone()));
            for position in 0..length {
                let mut other = name.clone();
                other[position] = b'b';
                assert!(!Key::new(&name).is(&other));
                assert_ne!(Key::new(&name).hash, Key::new(&other).hash);
            }
        }
    }
}
