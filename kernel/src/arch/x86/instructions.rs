//! Single instructions, and the features that the kernel turns on.

use core::arch::asm;
use core::arch::x86_64::{__cpuid, __cpuid_count};

pub const EFER: u32 = 0xc000_0080;
/// SCE, LME, LMA and NXE.
pub const PLAIN_EFER: u64 = 0xd01;
pub const STAR: u32 = 0xc000_0081;
pub const LSTAR: u32 = 0xc000_0082;
pub const FMASK: u32 = 0xc000_0084;
pub const GS_BASE: u32 = 0xc000_0101;
pub const TSC_AUX: u32 = 0xc000_0103;

/// x87, SSE, AVX and AVX-512, whose state has one layout of at most this size (SDM 1, 13.4).
const VECTOR_FEATURES: u32 = 0xe7;
pub const VECTOR_STATE_SIZE: usize = 2688;

/// # Safety
/// The value must be right for the register.
pub unsafe fn write_msr(msr: u32, value: u64) {
    // SAFETY: the caller's promise.
    unsafe { asm!("wrmsr", in("ecx") msr, in("eax") value as u32, in("edx") (value >> 32) as u32) };
}

/// # Safety
/// The port must be the kernel's to use.
pub unsafe fn write_port(port: u16, value: u8) {
    // SAFETY: the caller's promise.
    unsafe { asm!("out dx, al", in("dx") port, in("al") value, options(nomem, nostack)) };
}

pub fn fault_address() -> u64 {
    let address;
    // SAFETY: this only reads a register.
    unsafe { asm!("mov {}, cr2", out(reg) address, options(nomem, nostack)) };
    address
}

pub fn enable_features(cpu: usize) {
    let (basic, structured, extended) = (__cpuid(1), __cpuid_count(7, 0), __cpuid(0x8000_0001));
    let has = |register: u32, bit: u32| register >> bit & 1 != 0;
    for (name, present) in [
        ("XSAVE", has(basic.ecx, 26)),
        ("FSGSBASE", has(structured.ebx, 0)),
        ("SMEP", has(structured.ebx, 7)),
        ("SMAP", has(structured.ebx, 20)),
        ("1 GiB pages", has(extended.edx, 26)),
        ("RDTSCP", has(extended.edx, 27)),
    ] {
        assert!(present, "this CPU lacks {name}, which Bulkhead needs");
    }

    // PE, MP, ET, NE, WP, AM and PG.
    let cr0: u64 = 0x8005_0033;
    // PAE, MCE, PGE, OSFXSR, OSXMMEXCPT, FSGSBASE, OSXSAVE, SMEP and SMAP; UMIP where it exists.
    let cr4: u64 = 0x0035_06e0 | u64::from(has(structured.ecx, 2)) << 11;
    let vector_features = __cpuid_count(0xd, 0).eax & VECTOR_FEATURES;
    // SAFETY: the CPU has each of these.
    unsafe {
        asm!("mov cr0, {}", "mov cr4, {}", in(reg) cr0, in(reg) cr4);
        asm!("xsetbv", in("ecx") 0, in("eax") vector_features, in("edx") 0);
        write_msr(TSC_AUX, cpu as u64);
    }
    super::speculation::restrict();
    let size = __cpuid_count(0xd, 0).ebx as usize;
    assert!(size <= VECTOR_STATE_SIZE, "this CPU's vector state takes {size} bytes");
}
