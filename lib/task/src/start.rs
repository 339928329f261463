//! A native program's first and last moments.

use core::fmt;

use bulkhead_abi::boot::Grant;
use bulkhead_abi::call::Handle;
use bulkhead_abi::layout::COMMON;

use crate::Capability;

/// Makes `$main` the program's entry. It gets the reference that its creator left for it.
///
/// For the host, where only the program's tests run, this makes a `main` that says so.
#[macro_export]
macro_rules! entry {
    ($main:path, $argument:ty) => {
        #[cfg(target_os = "none")]
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        extern "C" fn _start() -> ! {
            extern "C" fn start(argument: $argument) -> ! {
                $main(argument)
            }
            core::arch::naked_asm!("xor ebp, ebp", "call {}", sym start)
        }

        #[cfg(not(target_os = "none"))]
        fn main() {
            let _: fn($argument) -> ! = $main;
            panic!("this program runs only inside a node");
        }
    };
}

/// The table in which a Domain finds what it was given.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Grants(*const Grant);

impl Grants {
    fn look_up(self, name: &str) -> Option<u64> {
        let wanted = padded_name(name);
        // SAFETY: only `entry!` makes a `Grants`, from a table that lies above the first stack
        // frame, is never written again, and ends with an empty name.
        let entries = (0..).map(|index| unsafe { &*self.0.add(index) });
        Some(
            entries
                .take_while(|entry| entry.name[0] != 0)
                .find(|entry| entry.name == wanted)?
                .value,
        )
    }

    /// # Panics
    /// If there is no such entry: the manifest and the program disagree.
    pub fn value(self, name: &str) -> u64 {
        self.look_up(name).unwrap_or_else(|| panic!("nothing called {name} was granted"))
    }

    /// For what not every Domain of its kind is granted.
    pub fn find<T: Capability>(self, name: &str) -> Option<T> {
        self.look_up(name).map(|handle| T::adopt(Handle(handle)))
    }

    pub fn take<T: Capability>(self, name: &str) -> T {
        T::adopt(Handle(self.value(name)))
    }
}

#[inline]
pub const fn padded_name(name: &str) -> [u8; 16] {
    let mut padded = [0; 16];
    padded.split_at_mut(name.len()).0.copy_from_slice(name.as_bytes());
    padded
}

/// Writes the calling thread's return addresses, in the form that the host gives symbols to.
#[inline(never)]
pub fn write_backtrace(out: &mut impl fmt::Write, program: &str) -> fmt::Result {
    const MAX_DEPTH: usize = 32;
    let mut frame: u64;
    // SAFETY: this only reads a register.
    unsafe { core::arch::asm!("mov {}, rbp", out(reg) frame, options(nomem, nostack)) };
    for _ in 0..MAX_DEPTH {
        if !COMMON.contains(&frame) {
            break;
        }
        // SAFETY: all code keeps frame pointers, and each entry point starts the chain with zero.
        let [caller, address] = unsafe { *(frame as *const [u64; 2]) };
        writeln!(out, "  at {program} {address:#x}")?;
        frame = caller;
    }
    Ok(())
}
