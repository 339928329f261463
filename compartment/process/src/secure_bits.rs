//! "The securebits flags" in capabilities(7). The bit above each one locks it.

use bulkhead_base::{Credentials, Errno, Result};
use linux_raw_sys::general::CAP_SETPCAP;

pub const NO_ROOT: u32 = 1 << 0;
pub const NO_SETUID_FIXUP: u32 = 1 << 2;
pub const KEEP_CAPABILITIES: u32 = 1 << 4;
pub const NO_AMBIENT_RAISE: u32 = 1 << 6;

const LOCKS: u32 = (NO_ROOT | NO_SETUID_FIXUP | KEEP_CAPABILITIES | NO_AMBIENT_RAISE) << 1;

pub fn set_all(credentials: &mut Credentials, bits: u64) -> Result<()> {
    if !credentials.is_capable(CAP_SETPCAP) || bits > u64::from(LOCKS | LOCKS >> 1) {
        return Err(Errno::EPERM);
    }
    set(credentials, bits as u32)
}

/// This one takes no privilege.
pub fn set_keep_capabilities(credentials: &mut Credentials, keeps: bool) -> Result<()> {
    if credentials.secure_bits & KEEP_CAPABILITIES << 1 != 0 {
        return Err(Errno::EPERM);
    }
    let others = credentials.secure_bits & !KEEP_CAPABILITIES;
    set(credentials, if keeps { others | KEEP_CAPABILITIES } else { others })
}

fn set(credentials: &mut Credentials, bits: u32) -> Result<()> {
    let locks = credentials.secure_bits & LOCKS;
    if (credentials.secure_bits ^ bits) & (locks | locks >> 1) != 0 {
        return Err(Errno::EPERM);
    }
    credentials.secure_bits = bits;
    Ok(())
}
