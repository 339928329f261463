//! The `syscall` instruction.

use core::arch::asm;

use bulkhead_abi::call::{Call, Error};

use crate::Result;

/// # Safety
/// The call must not read, write, map or unmap memory in a way that breaks a Rust reference.
#[inline(always)]
pub unsafe fn call<const N: usize>(call: Call, arguments: [u64; N]) -> Result<u64> {
    let argument = |index| arguments.get(index).copied().unwrap_or(0);
    let result: i64;
    // SAFETY: the clobbers are those of the calling convention; the rest is up to the caller.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") call as u64 => result,
            inlateout("rdi") argument(0) => _,
            inlateout("rsi") argument(1) => _,
            inlateout("rdx") argument(2) => _,
            inlateout("r10") argument(3) => _,
            inlateout("r8") argument(4) => _,
            lateout("r9") _,
            lateout("rcx") _,
            lateout("r11") _,
            options(nostack),
        );
    }
    if result >= 0 { Ok(result as u64) } else { Err(error(result)) }
}

#[cold]
fn error(result: i64) -> Error {
    Error::from_number(result.unsigned_abs()).unwrap_or(Error::NoSuchCall)
}

/// For calls that write none of the caller's memory and change none of its mappings.
#[inline(always)]
pub fn harmless<const N: usize>(number: Call, arguments: [u64; N]) -> Result<u64> {
    // SAFETY: this crate passes only such calls.
    unsafe { call(number, arguments) }
}

/// For calls whose only effect on memory is to fill in a structure, whose address is passed to
/// `arguments`.
pub fn query<T: Default + zerocopy::FromBytes, const N: usize>(
    number: Call,
    arguments: impl FnOnce(u64) -> [u64; N],
) -> Result<(u64, T)> {
    let mut answer = T::default();
    // SAFETY: any bytes are a `T`, and nothing else refers to this one.
    let result = unsafe { call(number, arguments(&raw mut answer as u64)) }?;
    Ok((result, answer))
}

pub fn address_of<T>(value: &T) -> u64 {
    value as *const T as u64
}
