//! Copies to and from the running thread's memory. They take no lock and never resolve a fault.

use core::mem::MaybeUninit;

use bulkhead_kernel_abi::layout::COMMON;
use zerocopy::FromBytes;

use crate::pages::{Access, Page};

/// The address that could not be reached.
pub struct UserFault(pub u64);

/// # Safety
/// `kernel` must be good for `size` bytes.
#[inline]
unsafe fn copy(kernel: *mut u8, user: u64, size: u64, access: Access) -> Result<(), UserFault> {
    if user.checked_add(size).is_none_or(|end| end > COMMON.end) {
        return Err(UserFault(COMMON.end));
    }
    // SAFETY: the caller's promise; the other range lies in the lower half.
    unsafe { super::machine::copy_user(kernel, user, size as usize, access) }
}

#[inline]
pub fn copy_from_user(buffer: &mut [u8], address: u64) -> Result<(), UserFault> {
    // SAFETY: the buffer is borrowed.
    unsafe { copy(buffer.as_mut_ptr(), address, buffer.len() as u64, Access::Read) }
}

#[inline]
pub fn read_from_user<T: FromBytes>(address: u64) -> Result<T, UserFault> {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: a copy that succeeds has filled it, and any bytes are a `T`.
    unsafe {
        copy(value.as_mut_ptr().cast(), address, size_of::<T>() as u64, Access::Read)?;
        Ok(value.assume_init())
    }
}

#[inline]
pub fn copy_to_user(address: u64, bytes: &[u8]) -> Result<(), UserFault> {
    // SAFETY: the bytes are only read.
    unsafe { copy(bytes.as_ptr().cast_mut(), address, bytes.len() as u64, Access::Write) }
}

/// Copies between part of a page and `address`. `access` is what happens at `address`.
#[inline]
pub fn copy_page_bytes(
    page: &Page,
    offset: u64,
    address: u64,
    size: u64,
    access: Access,
) -> Result<(), UserFault> {
    assert!(access == Access::Write || page.is_writable());
    // SAFETY: `bytes` checks the range, and the page holds nothing of the kernel's.
    unsafe { copy(page.bytes(offset, size), address, size, access) }
}
