//! Pointers into the calling program. They are never followed, only copied through, and never reach
//! the common range, where the personality lives.

use alloc::vec::Vec;
use core::marker::PhantomData;
use core::mem::MaybeUninit;

use bulkhead_abi::layout::{PAGE_SIZE, PRIVATE};
use bulkhead_bytes::{try_compare_exchange, try_copy, try_copy_string};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{Errno, Result};

/// A unit test passes pointers to its own memory, wherever that is.
const LIMIT: u64 = if cfg!(target_os = "none") { PRIVATE.end } else { 1 << 47 };

#[repr(transparent)]
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, FromBytes, IntoBytes, Immutable,
)]
pub struct UserAddress(pub u64);

impl UserAddress {
    pub fn is_null(self) -> bool {
        self.0 == 0
    }

    pub fn offset(self, bytes: i64) -> Self {
        Self(self.0.wrapping_add_signed(bytes))
    }

    pub fn cast<T>(self) -> UserPointer<T> {
        UserPointer(self, PhantomData)
    }

    #[inline]
    pub fn slice(self, length: usize) -> Result<UserSlice> {
        match self.0.checked_add(length as u64) {
            Some(end) if end <= LIMIT => Ok(UserSlice { start: self.0, length }),
            _ => Err(Errno::EFAULT),
        }
    }

    /// Reads a structure that has grown with Linux's versions. An older program passes less, and a
    /// newer one may pass more if it asks for nothing by that. Otherwise this fails with `E2BIG`.
    pub fn read_extensible<T: FromBytes + IntoBytes>(self, size: usize) -> Result<T> {
        if size > PAGE_SIZE as usize {
            return Err(Errno::E2BIG);
        }
        let mut value = T::new_zeroed();
        self.slice(size)?.read(value.as_mut_bytes())?;
        for offset in size_of::<T>()..size {
            if self.offset(offset as i64).cast::<u8>().read()? != 0 {
                return Err(Errno::E2BIG);
            }
        }
        Ok(value)
    }
}

/// Bytes that a call reads.
#[derive(Clone, Copy)]
pub struct Input(pub UserAddress);

/// Bytes that a call writes.
#[derive(Clone, Copy)]
pub struct Output(pub UserAddress);

/// A range that lies below the personality. It need not be mapped.
#[derive(Clone, Copy, Debug, Default)]
pub struct UserSlice {
    start: u64,
    length: usize,
}

#[inline]
fn checked(result: isize) -> Result<usize> {
    usize::try_from(result).map_err(|_| Errno::EFAULT)
}

impl UserSlice {
    pub fn address(self) -> UserAddress {
        UserAddress(self.start)
    }

    pub fn len(self) -> usize {
        self.length
    }

    pub fn is_empty(self) -> bool {
        self.length == 0
    }

    /// The first `count` bytes, or all.
    pub fn take(self, count: usize) -> Self {
        Self { length: self.length.min(count), ..self }
    }

    /// What follows the first `count` bytes.
    pub fn skip(self, count: usize) -> Self {
        let count = self.length.min(count);
        Self { start: self.start + count as u64, length: self.length - count }
    }

    /// Copies as much as both hold, and returns how much that is.
    #[inline]
    pub fn read(self, buffer: &mut [u8]) -> Result<usize> {
        let count = self.length.min(buffer.len());
        // SAFETY: the buffer holds `count` bytes, and no reference points into the program.
        checked(unsafe { try_copy(buffer.as_mut_ptr(), self.start as *const u8, count) })?;
        Ok(count)
    }

    /// Copies as much as both hold, and returns how much that is.
    #[inline]
    pub fn write(self, bytes: &[u8]) -> Result<usize> {
        let count = self.length.min(bytes.len());
        // SAFETY: as in `read`.
        checked(unsafe { try_copy(self.start as *mut u8, bytes.as_ptr(), count) })?;
        Ok(count)
    }
}

#[repr(transparent)]
pub struct UserPointer<T>(UserAddress, PhantomData<fn() -> T>);

impl<T> Clone for UserPointer<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for UserPointer<T> {}

impl<T> UserPointer<T> {
    pub fn address(self) -> UserAddress {
        self.0
    }

    /// `None` for a null pointer.
    pub fn optional(self) -> Option<Self> {
        (!self.0.is_null()).then_some(self)
    }

    pub fn element(self, index: usize) -> Self {
        self.0.offset(index.wrapping_mul(size_of::<T>()) as i64).cast()
    }

    #[inline]
    pub fn read(self) -> Result<T>
    where
        T: FromBytes,
    {
        let from = self.0.slice(size_of::<T>())?;
        let mut value = MaybeUninit::<T>::uninit();
        // SAFETY: a copy that succeeds fills the value, and any bytes are a `T`.
        unsafe {
            checked(try_copy(value.as_mut_ptr().cast(), from.start as *const u8, from.length))?;
            Ok(value.assume_init())
        }
    }

    /// `None` for a null pointer.
    pub fn read_optional(self) -> Result<Option<T>>
    where
        T: FromBytes,
    {
        self.optional().map(Self::read).transpose()
    }

    #[inline]
    pub fn write(self, value: &T) -> Result<()>
    where
        T: IntoBytes + Immutable,
    {
        self.0.slice(size_of::<T>())?.write(value.as_bytes()).map(drop)
    }

    /// Does nothing for a null pointer.
    pub fn write_optional(self, value: &T) -> Result<()>
    where
        T: IntoBytes + Immutable,
    {
        self.optional().map_or(Ok(()), |pointer| pointer.write(value))
    }
}

impl UserPointer<u32> {
    /// Atomically replaces the word if `change` gives a new value, and returns the old one.
    pub fn update(self, change: impl Fn(u32) -> Option<u32>) -> Result<u32> {
        loop {
            let old = self.read()?;
            let Some(new) = change(old) else { return Ok(old) };
            // SAFETY: `read` has found the word to lie in the program.
            if checked(unsafe { try_compare_exchange(self.0.0 as *mut u32, old, new) })? as u32
                == old
            {
                return Ok(old);
            }
        }
    }
}

/// A NUL-terminated string.
#[repr(transparent)]
#[derive(Clone, Copy, FromBytes)]
pub struct UserString(pub UserAddress);

impl UserString {
    /// Appends the string and its NUL, and returns their length, or `E2BIG` if that passes `limit`.
    pub fn append_to(self, bytes: &mut Vec<u8>, limit: usize) -> Result<usize> {
        let mut room = 256.min(limit);
        loop {
            bytes.try_reserve(room)?;
            match self.read(&mut bytes.spare_capacity_mut()[..room]).map(<[u8]>::len) {
                Ok(length) => {
                    // SAFETY: `read` has filled that many bytes.
                    unsafe { bytes.set_len(bytes.len() + length) };
                    bytes.push(0);
                    return Ok(length + 1);
                }
                Err(Errno::ENAMETOOLONG) if room < limit => room = (8 * room).min(limit),
                Err(Errno::ENAMETOOLONG) => return Err(Errno::E2BIG),
                Err(errno) => return Err(errno),
            }
        }
    }

    /// Returns the string without its NUL, or `ENAMETOOLONG` if both do not fit in the buffer.
    #[inline]
    pub fn read(self, buffer: &mut [MaybeUninit<u8>]) -> Result<&[u8]> {
        let mut length = 0;
        while length < buffer.len() {
            // One page at a time, since the next may be missing when the string ends before it.
            let at = self.0.offset(length as i64);
            let limit = (buffer.len() - length).min((PAGE_SIZE - at.0 % PAGE_SIZE) as usize);
            let from = at.slice(limit)?.start as *const u8;
            // SAFETY: the buffer has room for `limit` more bytes.
            let count = checked(unsafe {
                try_copy_string(buffer[length..].as_mut_ptr().cast(), from, limit)
            })?;
            length += count;
            if count < limit {
                // SAFETY: that many bytes have been copied.
                return Ok(unsafe { buffer[..length].assume_init_ref() });
            }
        }
        Err(Errno::ENAMETOOLONG)
    }
}
