//! A terminal's modes and special characters.

use linux_raw_sys::general::*;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// As a special character: there is none.
pub const DISABLED: u8 = 0;

/// The kernel's `struct termios2`. Without the speeds it is a `struct termios`.
// GAP: `PARMRK` does not double the byte 0xff, and `EXTPROC` changes nothing.
#[repr(C)]
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
pub struct Settings {
    pub input: u32,
    pub output: u32,
    pub control: u32,
    pub local: u32,
    discipline: u8,
    pub characters: [u8; NCCS as usize],
    speeds: [u32; 2],
}

/// A `struct termio`: the low half of each mode, and the first few characters.
#[repr(C)]
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
pub struct OldSettings {
    modes: [u16; 4],
    discipline: u8,
    characters: [u8; NCC as usize],
    _padding: u8,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            input: ICRNL | IXON,
            output: OPOST | ONLCR,
            control: B38400 | CS8 | CREAD,
            local: ISIG | ICANON | ECHO | ECHOE | ECHOK | ECHOCTL | ECHOKE | IEXTEN,
            discipline: 0,
            characters: *b"\x03\x1c\x7f\x15\x04\0\x01\0\x11\x13\x1a\0\x12\x0f\x17\x16\0\0\0",
            speeds: [38400; 2],
        }
    }
}

impl Settings {
    pub const SIZE_WITHOUT_SPEEDS: usize = core::mem::offset_of!(Settings, speeds);

    pub fn as_old(&self) -> OldSettings {
        OldSettings {
            modes: [self.input, self.output, self.control, self.local].map(|mode| mode as u16),
            discipline: self.discipline,
            characters: core::array::from_fn(|role| self.characters[role]),
            _padding: 0,
        }
    }

    pub fn take_from_old(&mut self, old: OldSettings) {
        let modes = [&mut self.input, &mut self.output, &mut self.control, &mut self.local];
        for (mode, low) in modes.into_iter().zip(old.modes) {
            *mode = *mode & !0xffff | u32::from(low);
        }
        self.discipline = old.discipline;
        self.characters[..old.characters.len()].copy_from_slice(&old.characters);
    }

    /// Each of these three asks for all of the flags.
    pub fn has_input(&self, flags: u32) -> bool {
        self.input & flags == flags
    }

    pub fn has_output(&self, flags: u32) -> bool {
        self.output & flags == flags
    }

    pub fn has(&self, local_flags: u32) -> bool {
        self.local & local_flags == local_flags
    }

    /// `role` is one of the `V` constants.
    pub fn character(&self, role: u32) -> u8 {
        self.characters[role as usize]
    }

    pub fn is(&self, byte: u8, role: u32) -> bool {
        byte != DISABLED && byte == self.character(role)
    }

    /// Whether the byte is a later one of a character.
    pub fn continues(&self, byte: u8) -> bool {
        self.has_input(IUTF8) && byte & 0xc0 == 0x80
    }

    /// A pseudoterminal always carries eight bits. The speeds are only remembered.
    pub(super) fn normalised(mut self) -> Self {
        const SLOW: [u32; 16] =
            [0, 50, 75, 110, 134, 150, 200, 300, 600, 1200, 1800, 2400, 4800, 9600, 19200, 38400];
        const FAST_IN_HUNDREDS: [u32; 15] = [
            576, 1152, 2304, 4608, 5000, 5760, 9216, 10000, 11520, 15000, 20000, 25000, 30000,
            35000, 40000,
        ];
        let speed = |code: u32, given| match code & CBAUD {
            BOTHER => given,
            code @ ..BOTHER => SLOW[code as usize],
            code => 100 * FAST_IN_HUNDREDS[(code - BOTHER - 1) as usize],
        };
        let output = speed(self.control, self.speeds[1]);
        let input =
            Some(speed(self.control >> IBSHIFT, self.speeds[0])).filter(|&input| input != 0);
        self.speeds = [input.unwrap_or(output), output];
        self.control = self.control & !(CSIZE | PARENB) | CS8 | CREAD;
        self
    }
}
