//! The log, and the kernel's last words. A panic uses neither `gs` nor a lock, since a fatal trap
//! may find those in any state.

use core::arch::asm;
use core::fmt::{self, Write};
use core::panic::PanicInfo;
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

use bulkhead_kernel_abi::boot::LOG_PORT;
use bulkhead_kernel_abi::call::Registers;

use super::instructions::{fault_address, write_port};
use super::memory::BASE;

const MAX_DEPTH: usize = 32;

static PANICKING: AtomicBool = AtomicBool::new(false);

pub fn log(text: &[u8]) {
    // SAFETY: the port only takes text.
    text.iter().for_each(|&byte| unsafe { write_port(LOG_PORT, byte) });
}

struct Log;

impl Write for Log {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        log(text.as_bytes());
        Ok(())
    }
}

pub fn reset() -> ! {
    // SAFETY: this is the chipset's reset control register.
    unsafe { write_port(0xcf9, 0x06) };
    halt()
}

fn halt() -> ! {
    loop {
        // SAFETY: interrupts are off.
        unsafe { asm!("hlt") };
    }
}

fn die(reason: fmt::Arguments, rip: Option<u64>, mut frame: u64) -> ! {
    if PANICKING.swap(true, SeqCst) {
        halt();
    }
    let _ = writeln!(Log, "kernel panic: {reason}");
    let callers = core::iter::from_fn(|| {
        let mut link = [0u64; 2];
        // SAFETY: a frame pointer that leads nowhere only makes the copy fail.
        let found = frame > BASE
            && unsafe {
                bulkhead_bytes::try_copy(link.as_mut_ptr().cast(), frame as *const u8, 16)
            } >= 0;
        frame = link[0];
        found.then_some(link[1])
    });
    for address in rip.into_iter().chain(callers).take(MAX_DEPTH).filter(|&address| address > BASE)
    {
        let _ = writeln!(Log, "  at kernel {address:#x}");
    }
    reset()
}

pub extern "C" fn fatal_trap(registers: &Registers) -> ! {
    let Registers { vector, error_code, rip, rbp, .. } = *registers;
    let name = match vector {
        2 => "non-maskable interrupt",
        8 => "double fault",
        13 => "protection fault",
        14 => "page fault",
        18 => "machine check",
        _ => "exception",
    };
    let address = fault_address();
    let reason = format_args!(
        "{name} (vector {vector}, code {error_code:#x}, rip {rip:#x}, cr2 {address:#x})"
    );
    die(reason, Some(rip), rbp)
}

#[panic_handler]
fn panic(info: &PanicInfo) -> ! {
    let frame;
    // SAFETY: this only reads a register.
    unsafe { asm!("mov {}, rbp", out(reg) frame, options(nomem, nostack)) };
    die(format_args!("{info}"), None, frame)
}
