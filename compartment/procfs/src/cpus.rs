//! The CPUs and `/proc/cpuinfo`, from what `cpuid` tells any program (SDM 2, "CPUID").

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

/// The numbers of those that the compartment may use. To it, the others are offline.
pub fn online() -> impl Iterator<Item = u32> {
    (0..u64::BITS).filter(|cpu| PLATFORM.cpu_set >> cpu & 1 != 0)
}

#[derive(Clone, Copy)]
pub struct Cache {
    pub level: u32,
    pub kind: &'static str,
    pub line_size: u32,
    pub ways: u32,
    pub sets: u32,
    /// In bytes.
    pub size: u64,
    pub is_shared: bool,
}

/// Intel and AMD describe them alike, in different leaves.
pub fn caches() -> impl Iterator<Item = Cache> {
    const KIND: u32 = 31;
    let has_caches = |&leaf: &u32| {
        __cpuid(leaf & EXTENDED).eax >= leaf && __cpuid_count(leaf, 0).eax & KIND != 0
    };
    let leaf = [4, EXTENDED + 0x1d].into_iter().find(has_caches);
    (0..8).map_while(move |index| {
        let facts = __cpuid_count(leaf?, index);
        let kind =
            ["Data", "Instruction", "Unified"].get((facts.eax & KIND).checked_sub(1)? as usize)?;
        let (line_size, partitions) = ((facts.ebx & 0xfff) + 1, (facts.ebx >> 12 & 0x3ff) + 1);
        let (ways, sets) = ((facts.ebx >> 22) + 1, facts.ecx.saturating_add(1));
        let size = [line_size, partitions, ways, sets].map(u64::from).iter().product();
        let level = facts.eax >> 5 & 7;
        Some(Cache { level, kind, line_size, ways, sets, size, is_shared: level >= 3 })
    })
}

pub fn cpuinfo() -> Result<Vec<u8>> {
    let (maker, basic, flags, count) = (__cpuid(0), __cpuid(1), flags(), PLATFORM.cpus);
    let (highest_leaf, maker) = (maker.eax, [maker.ebx, maker.edx, maker.ecx]);
    let name = [2, 3, 4]
        .map(|leaf| __cpuid(EXTENDED + leaf))
        .map(|part| [part.eax, part.ebx, part.ecx, part.edx]);
    let (maker, name, signature) = (text_of(&maker), text_of(name.as_flattened()), basic.eax);
    let family = (signature >> 8 & 15) + (signature >> 20 & 255);
    let (model, stepping) = (signature >> 4 & 15 | signature >> 12 & 240, signature & 15);
    let kilohertz = (1_000_000 << 32) / PLATFORM.scale.multiplier.max(1);
    let cache = caches().last().map_or(0, |cache| cache.size >> 10);
    let (line, [physical, linear, ..]) =
        ((basic.ebx >> 8 & 255) * 8, __cpuid(EXTENDED + 8).eax.to_le_bytes());
    let mut text = Text::default();
    for cpu in online() {
        writeln!(text, "processor\t: {cpu}\nvendor_id\t: {maker}\ncpu family\t: {family}")?;
        writeln!(text, "model\t\t: {model}\nmodel name\t: {name}\nstepping\t: {stepping}")?;
        writeln!(text, "cpu MHz\t\t: {}.{:03}", kilohertz / 1000, kilohertz % 1000)?;
        writeln!(text, "cache size\t: {cache} KB\nphysical id\t: 0\nsiblings\t: {count}")?;
        writeln!(text, "core id\t\t: {cpu}\ncpu cores\t: {count}\nfpu\t\t: yes")?;
        writeln!(text, "cpuid level\t: {highest_leaf}\nflags\t\t: {flags}")?;
        writeln!(text, "bogomips\t: {}.{:02}", kilohertz / 500, kilohertz / 5 % 100)?;
        writeln!(text, "clflush size\t: {line}\ncache_alignment\t: {line}")?;
        writeln!(text, "address sizes\t: {physical} bits physical, {linear} bits virtual\n")?;
    }
    Ok(text.0)
}
