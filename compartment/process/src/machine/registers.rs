//! The program's segment bases and vector state. The personality never uses either, so they stay in
//! the CPU while it runs.

use alloc::vec::Vec;
use core::arch::x86_64::__cpuid_count;
use core::arch::{asm, global_asm};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use bulkhead_base::{Errno, Result, UserAddress, UserSlice};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Linux marks the two ends of a signal frame's `xsave` area with these.
const FP_XSTATE_MAGIC1: u32 = 0x4650_5853;
const FP_XSTATE_MAGIC2: u32 = 0x4650_5845;

#[derive(Clone, Copy)]
pub enum Segment {
    Fs,
    Gs,
}

impl Segment {
    /// Addresses from here up are refused, as on Linux.
    pub const BASE_LIMIT: u64 = (1 << 47) - 4096;

    pub fn base(self) -> u64 {
        let base;
        // SAFETY: this only reads a register.
        unsafe {
            match self {
                Segment::Fs => asm!("rdfsbase {}", out(reg) base, options(nomem, nostack)),
                Segment::Gs => asm!("rdgsbase {}", out(reg) base, options(nomem, nostack)),
            }
        }
        base
    }

    pub fn set_base(self, base: u64) {
        assert!(base < Self::BASE_LIMIT);
        // SAFETY: the address is canonical, and the personality has no thread-local storage.
        unsafe {
            match self {
                Segment::Fs => asm!("wrfsbase {}", in(reg) base, options(nomem, nostack)),
                Segment::Gs => asm!("wrgsbase {}", in(reg) base, options(nomem, nostack)),
            }
        }
    }
}

global_asm!(
    r#".pushsection .text.recoverable, "ax""#,
    r".irp instruction, xsave64, xrstor64",
    r".global try_\instruction",
    r"try_\instruction:",
    r"    mov eax, esi",
    r"    xor edx, edx",
    r"    \instruction [rdi]",
    r"    ret",
    r".endr",
    r".global try_fxrstor64",
    r"try_fxrstor64:",
    r"    fxrstor64 [rdi]",
    r"    xor eax, eax",
    r"    ret",
    r".popsection",
);

// Each returns a negative number after a fault.
unsafe extern "C" {
    fn try_xsave64(area: u64, features: u32) -> isize;
    fn try_xrstor64(area: u64, features: u32) -> isize;
    fn try_fxrstor64(area: u64) -> isize;
}

/// An XSAVE area in a signal frame (SDM 1, 13.4, and Linux's `asm/sigcontext.h`).
pub struct VectorState;

const DESCRIPTION_OFFSET: i64 = 464;
const HEADER_OFFSET: i64 = 512;
const SMALLEST_SIZE: u32 = 576;
const X87_AND_SSE: u32 = 3;

/// What Linux puts in the bytes that the CPU leaves to software.
#[repr(C)]
#[derive(FromBytes, IntoBytes, Immutable)]
struct Description {
    magic: u32,
    size_with_trailer: u32,
    features: u64,
    size: u32,
    padding: [u32; 7],
}

fn enabled_features() -> u32 {
    let features;
    // SAFETY: this only reads a register.
    unsafe {
        asm!("xgetbv", in("ecx") 0, out("eax") features, out("edx") _, options(nomem, nostack))
    };
    features
}

/// Remembered, since asking costs a virtual machine an exit.
fn area_size() -> u32 {
    static SIZE: AtomicU32 = AtomicU32::new(0);
    if SIZE.load(Relaxed) == 0 {
        SIZE.store(__cpuid_count(0xd, 0).ebx, Relaxed);
    }
    SIZE.load(Relaxed)
}

fn checked(result: isize) -> Result<()> {
    if result < 0 { Err(Errno::EFAULT) } else { Ok(()) }
}

impl VectorState {
    pub const ALIGNMENT: u64 = 64;

    pub fn size() -> u64 {
        u64::from(area_size()) + 4
    }

    /// To what a new program, or a signal handler, starts with.
    pub fn reset() {
        #[repr(C, align(64))]
        struct Area([u32; 1024]);
        static INITIAL: Area = {
            let mut words = [0; 1024];
            words[6] = 0x1f80; // MXCSR is loaded even though the header says "initial".
            Area(words)
        };
        // SAFETY: the area is valid, and no Rust code here uses these registers.
        unsafe { try_xrstor64(&raw const INITIAL as u64, u32::MAX) };
    }

    /// Those that have happened and are not masked.
    pub fn x87_exceptions() -> u32 {
        let (mut status, mut control) = (0u16, 0u16);
        // SAFETY: each stores to its own word.
        unsafe {
            asm!("fnstsw [{}]", "fnstcw [{}]", in(reg) &mut status, in(reg) &mut control, options(nostack))
        };
        (status & !control).into()
    }

    pub fn sse_exceptions() -> u32 {
        let mut mxcsr = 0u32;
        // SAFETY: this stores to the word.
        unsafe { asm!("stmxcsr [{}]", in(reg) &mut mxcsr, options(nostack)) };
        mxcsr & !(mxcsr >> 7)
    }

    pub fn save(area: UserAddress) -> Result<()> {
        let (size, features) = (area_size(), enabled_features());
        area.slice(Self::size() as usize)?;
        area.offset(HEADER_OFFSET).cast().write(&[0u64; 8])?;
        // SAFETY: the whole area lies in the program.
        checked(unsafe { try_xsave64(area.0, features) })?;
        let description = Description {
            magic: FP_XSTATE_MAGIC1,
            size_with_trailer: size + 4,
            features: features.into(),
            size,
            padding: [0; 7],
        };
        area.offset(DESCRIPTION_OFFSET).cast().write(&description)?;
        area.offset(size.into()).cast().write(&FP_XSTATE_MAGIC2)
    }

    pub fn restore(area: UserAddress) -> Result<()> {
        area.slice(Self::size() as usize)?;
        let Description { magic, features, size, .. } =
            area.offset(DESCRIPTION_OFFSET).cast().read()?;
        let is_extended = magic == FP_XSTATE_MAGIC1
            && (SMALLEST_SIZE..=area_size()).contains(&size)
            && area.offset(size.into()).cast().read() == Ok(FP_XSTATE_MAGIC2);
        let features = features as u32 | X87_AND_SSE;
        if !is_extended || enabled_features() & !features != 0 {
            Self::reset();
        }
        // SAFETY: the whole area lies in the program, and no Rust code here uses these registers.
        checked(unsafe {
            if is_extended { try_xrstor64(area.0, features) } else { try_fxrstor64(area.0) }
        })
    }
}

#[repr(C, align(64))]
#[derive(Clone, FromBytes, IntoBytes, Immutable)]
struct Line([u8; 64]);

/// A copy of a thread's vector state, as an XSAVE area, for its tracer to read and change.
pub struct SavedVectors {
    lines: Vec<Line>,
    is_changed: bool,
}

impl SavedVectors {
    /// The part that `fxsave` would store.
    pub const LEGACY_SIZE: usize = HEADER_OFFSET as usize;

    pub fn save() -> Result<Self> {
        let (mut lines, count) = (Vec::new(), (area_size() as usize).div_ceil(size_of::<Line>()));
        lines.try_reserve_exact(count)?;
        lines.resize(count, Line([0; 64]));
        // SAFETY: the area is aligned, and large enough.
        checked(unsafe { try_xsave64(lines.as_mut_ptr() as u64, enabled_features()) })?;
        // Debuggers find XCR0 there.
        let description = &mut lines.as_mut_bytes()[DESCRIPTION_OFFSET as usize..];
        description[..4].copy_from_slice(enabled_features().as_bytes());
        Ok(SavedVectors { lines, is_changed: false })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.lines.as_bytes()[..area_size() as usize]
    }

    pub fn replace(&mut self, new: UserSlice) -> Result<()> {
        self.is_changed = true;
        let bytes = self.lines.as_mut_bytes();
        bytes[HEADER_OFFSET as usize] |= X87_AND_SSE as u8;
        new.read(bytes).map(drop)
    }

    /// What the CPU refuses leaves the thread with the initial state.
    pub fn restore(&self) {
        // SAFETY: the area is as `save` made it in size, and no Rust code here uses these registers.
        if self.is_changed && unsafe { try_xrstor64(self.lines.as_ptr() as u64, u32::MAX) } < 0 {
            VectorState::reset();
        }
    }
}
