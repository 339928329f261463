//! What comes with a signal.

use bulkhead_base::{Result, UserPointer};
use linux_raw_sys::general::{SI_KERNEL, SI_USER};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Signal;

/// The start of a `siginfo_t`. No kind of signal uses the rest.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable)]
pub struct Info {
    pub number: u32,
    pub errno: i32,
    pub code: i32,
    padding: u32,
    pub fields: [u64; 4],
}

#[repr(C)]
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
pub struct PaddedInfo(Info, [u64; 10]);

impl Info {
    pub fn new(signal: Signal, code: i32, fields: [u64; 4]) -> Self {
        Info { number: signal.0, code, fields, ..Info::default() }
    }

    pub fn from_kernel(signal: Signal) -> Self {
        Self::new(signal, SI_KERNEL as i32, [0; 4])
    }

    pub fn sent(signal: Signal, process: u32, uid: u32) -> Self {
        Self::new(signal, SI_USER as i32, [u64::from(process) | u64::from(uid) << 32, 0, 0, 0])
    }

    pub fn with_code(self, code: i32) -> Self {
        Info { code, ..self }
    }

    pub fn signal(&self) -> Signal {
        Signal(self.number)
    }

    pub fn padded(self) -> PaddedInfo {
        PaddedInfo(self, [0; 10])
    }

    /// Does nothing for a null pointer.
    pub fn write_to(self, pointer: UserPointer<Info>) -> Result<()> {
        pointer.address().cast().write_optional(&self.padded())
    }
}
