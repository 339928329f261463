//! `/proc/cpuinfo`, from what `cpuid` tells any program (SDM 2, "CPUID").

use alloc::string::String;
use alloc::vec::Vec;
use core::arch::x86_64::{__cpuid, __cpuid_count};

use bulkhead_base::Result;
use bulkhead_base::platform::PLATFORM;
use zerocopy::IntoBytes;

use crate::text::Text;

const EXTENDED: u32 = 0x8000_0000;

/// Linux's names for the bits of a register, from the lowest up. Those that are `-` are of no use
/// to a program.
const BASIC_EDX: &str =
    "fpu - - - tsc - - - cx8 - - - - - - cmov - - - clflush - - - mmx fxsr sse sse2";
const BASIC_ECX: &str = "pni pclmulqdq - - - - - - - ssse3 - - fma cx16 - - - - - sse4_1 sse4_2 - movbe popcnt - aes xsave - avx f16c rdrand hypervisor";
const STRUCTURED_EBX: &str = "- - - bmi1 - avx2 - - bmi2 erms - - - - - - - - rdseed adx - - - clflushopt clwb - - - - sha_ni";
const EXTENDED_EDX: &str =
    "- - - - - - - - - - - syscall - - - - - - - - nx - - - - - - rdtscp - lm";
const EXTENDED_ECX: &str = "lahf_lm - - - - abm sse4a";

fn flags() -> String {
    let (basic, extended) = (__cpuid(1), __cpuid(EXTENDED + 1));
    let structured = if __cpuid(0).eax >= 7 { __cpuid_count(7, 0).ebx } else { 0 };
    let registers = [
        (BASIC_EDX, basic.edx),
        (EXTENDED_EDX, extended.edx),
        (BASIC_ECX, basic.ecx),
        (EXTENDED_ECX, extended.ecx),
        (STRUCTURED_EBX, structured),
    ];
    let present = |(names, bits): (&'static str, u32)| {
        names.split(' ').enumerate().filter(move |&(bit, name)| name != "-" && bits >> bit & 1 != 0)
    };
    registers.into_iter().flat_map(present).map(|(_, name)| name).collect::<Vec<_>>().join(" ")
}

fn text_of(registers: &[u32]) -> &str {
    str::from_utf8(registers.as_bytes()).unwrap_or_default().trim_matches([' ', '\0'])
}

pub fn cpuinfo() -> Result<Vec<u8>> {
    let (maker, signature, flags, count) = (__cpuid(0), __cpuid(1).eax, flags(), PLATFORM.cpus);
    let maker = [maker.ebx, maker.edx, maker.ecx];
    let name = [2, 3, 4]
        .map(|leaf| __cpuid(EXTENDED + leaf))
        .map(|part| [part.eax, part.ebx, part.ecx, part.edx]);
    let (family, model) = (
        (signature >> 8 & 15) + (signature >> 20 & 255),
        signature >> 4 & 15 | signature >> 12 & 240,
    );
    let mut text = Text::default();
    for cpu in 0..count {
        writeln!(text, "processor\t: {cpu}\nvendor_id\t: {}", text_of(&maker))?;
        writeln!(text, "cpu family\t: {family}\nmodel\t\t: {model}")?;
        writeln!(
            text,
            "model name\t: {}\nstepping\t: {}",
            text_of(name.as_flattened()),
            signature & 15
        )?;
        writeln!(
            text,
            "physical id\t: 0\nsiblings\t: {count}\ncore id\t\t: {cpu}\ncpu cores\t: {count}"
        )?;
        writeln!(text, "flags\t\t: {flags}\n")?;
    }
    Ok(text.0)
}
