//! Copying and filling memory, for ring 0 and ring 3 alike.
//!
//! Rust's own routines start and end with `rep movsb`, which is slow for short runs on hardware and
//! for all runs under emulation. These use overlapping words instead.
//!
//! # Recovery
//! A routine in the section `.text.recoverable` may touch memory that is not there. It is a leaf
//! that leaves the stack alone, so whoever handles the fault makes it fail by putting a negative
//! number in `rax` and going to a `ret`.

#![no_std]

#[cfg(not(target_os = "none"))]
core::arch::global_asm!(include_str!("copy.s"));

#[cfg(target_os = "none")]
core::arch::global_asm!(include_str!("copy.s"), include_str!("builtins.s"));

unsafe extern "C" {
    /// Copies between ranges that do not overlap. Returns a negative number after a fault.
    ///
    /// An aligned run of 4 or 8 bytes is read, and written, in one piece.
    pub fn try_copy(to: *mut u8, from: *const u8, count: usize) -> isize;

    /// Copies up to a NUL, or `limit` bytes, and returns the length without the NUL. It may read and
    /// write anywhere within `limit`. Returns a negative number after a fault.
    pub fn try_copy_string(to: *mut u8, from: *const u8, limit: usize) -> isize;

    /// Returns what the word held, or a negative number after a fault.
    pub fn try_compare_exchange(word: *mut u32, expected: u32, new: u32) -> isize;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_is_copied_exactly() {
        let from: [u8; 700] = core::array::from_fn(|index| (index % 251) as u8 + 1);
        for count in 0..690 {
            let mut to = [0; 700];
            // SAFETY: both arrays are long enough.
            assert!(unsafe { try_copy(to[3..].as_mut_ptr(), from[1..].as_ptr(), count) } >= 0);
            assert_eq!(to[3..][..count], from[1..][..count]);
            assert!(to[..3].iter().chain(&to[3 + count..]).all(|&byte| byte == 0));
        }
    }

    #[test]
    fn a_string_ends_at_its_nul_or_at_the_limit() {
        for (length, limit) in (0..30).flat_map(|length| (0..30).map(move |limit| (length, limit)))
        {
            let (mut from, mut to) = ([0x80; 40], [1; 40]);
            from[length] = 0;
            // SAFETY: both arrays are longer than the limit.
            let copied = unsafe { try_copy_string(to.as_mut_ptr(), from.as_ptr(), limit) } as usize;
            assert_eq!(copied, length.min(limit));
            assert_eq!(to[..copied], from[..copied]);
            assert_eq!(to[limit], 1);
        }
    }
}
