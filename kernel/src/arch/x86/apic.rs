//! The local interrupt controller and its timer, in xAPIC mode (SDM 3, chapter 12).
//!
//! Devices interrupt by message alone, so the I/O APIC is never touched.

use core::ops::Range;
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

use bulkhead_kernel_abi::call::Msi;

use super::instructions::write_port;
use crate::arch::{PerCpu, Vector, per_cpu};

pub const REGION: Range<u64> = 0xfee0_0000..0xfef0_0000;

const ID: u64 = 0x20;
const END_OF_INTERRUPT: u64 = 0xb0;
const SPURIOUS: u64 = 0xf0;
const COMMAND: u64 = 0x300;
const DESTINATION: u64 = 0x310;
const TIMER: u64 = 0x320;
const LINT0: u64 = 0x350;
const LINT1: u64 = 0x360;
const INITIAL_COUNT: u64 = 0x380;
const CURRENT_COUNT: u64 = 0x390;
const DIVIDER: u64 = 0x3e0;

const ENABLED: u32 = 1 << 8;
const MASKED: u32 = 1 << 16;
const NMI: u32 = 0x400;
const INIT: u32 = 0x4500;
const START_UP: u32 = 0x4600;
const DIVIDE_BY_ONE: u32 = 0b1011;

static IDS: PerCpu<AtomicU8> = per_cpu!(AtomicU8::new(0));

fn read(register: u64) -> u32 {
    // SAFETY: `map_kernel` put the controller's page there.
    unsafe { ((super::memory::BASE + register) as *const u32).read_volatile() }
}

fn write(register: u64, value: u32) {
    // SAFETY: as in `read`.
    unsafe { ((super::memory::BASE + register) as *mut u32).write_volatile(value) }
}

pub fn own_id() -> u8 {
    (read(ID) >> 24) as u8
}

pub fn enable(cpu: usize) {
    IDS.of(cpu).store(own_id(), Relaxed);
    for legacy_mask in [0x21, 0xa1] {
        // SAFETY: this silences the two 8259 controllers.
        unsafe { write_port(legacy_mask, 0xff) };
    }
    write(SPURIOUS, ENABLED | u32::from(Vector::SPURIOUS.0));
    write(LINT0, MASKED);
    write(LINT1, NMI);
    write(DIVIDER, DIVIDE_BY_ONE);
    write(TIMER, Vector::TIMER.0.into());
}

/// A virtual controller delivers at once, so there is no busy bit to wait for.
fn send(id: u8, command: u32) {
    write(DESTINATION, u32::from(id) << 24);
    write(COMMAND, command);
}

pub fn start_cpu(id: u8, page: u64) {
    send(id, INIT);
    send(id, START_UP | (page >> 12) as u32);
}

pub fn interrupt(cpu: usize, vector: Vector) {
    core::sync::atomic::compiler_fence(core::sync::atomic::Ordering::SeqCst);
    send(IDS.of(cpu).load(Relaxed), vector.0.into());
}

pub fn acknowledge(vector: Vector) {
    if vector != Vector::SPURIOUS {
        write(END_OF_INTERRUPT, 0);
    }
}

pub fn msi(vector: Vector) -> Msi {
    Msi { address: REGION.start | u64::from(IDS.of(0).load(Relaxed)) << 12, data: vector.0.into() }
}

/// Raises [`Vector::TIMER`] after that long, or sooner if that is very long. In QEMU and in KVM
/// the timer counts nanoseconds.
pub fn set_timer(nanoseconds: u64) {
    write(INITIAL_COUNT, nanoseconds.clamp(1, u32::MAX.into()) as u32);
}

pub fn timer_remaining() -> u32 {
    read(CURRENT_COUNT)
}
