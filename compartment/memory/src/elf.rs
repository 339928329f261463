//! Reading and checking an ELF file's headers (System V ABI, chapters 4 and 5).

use alloc::vec::Vec;
use core::ops::Range;

use bulkhead_abi::call::Protection;
use bulkhead_abi::layout::{PAGE_SIZE, PRIVATE};
use bulkhead_base::{Errno, Result};
use zerocopy::{FromBytes, FromZeros, IntoBytes};

/// The magic, then 64-bit and little-endian.
const IDENTITY: &[u8] = b"\x7fELF\x02\x01";
const EXECUTABLE: u16 = 2;
const SHARED_OBJECT: u16 = 3;
const X86_64: u16 = 62;
const MAX_SEGMENTS: u16 = (65536 / size_of::<Segment>()) as u16;
const MAX_PATH: u64 = 4096;

const LOAD: u32 = 1;
const INTERPRETER: u32 = 3;
const STACK: u32 = 0x6474_e551;

#[repr(C)]
#[derive(FromBytes, IntoBytes)]
struct Header {
    identity: [u8; 16],
    kind: u16,
    machine: u16,
    _version: u32,
    entry: u64,
    segments_offset: u64,
    _sections_offset: u64,
    _flags: u32,
    _size: u16,
    segment_size: u16,
    segment_count: u16,
    _sections: [u16; 3],
}

#[repr(C)]
#[derive(Clone, Copy, FromBytes, IntoBytes)]
pub struct Segment {
    kind: u32,
    flags: u32,
    pub offset: u64,
    pub address: u64,
    _physical_address: u64,
    pub file_size: u64,
    pub memory_size: u64,
    alignment: u64,
}

impl Segment {
    pub fn protection(&self) -> Protection {
        let mut protection = Protection::empty();
        protection.set(Protection::EXECUTE, self.flags & 1 != 0);
        protection.set(Protection::WRITE, self.flags & 2 != 0);
        protection.set(Protection::READ, self.flags & 4 != 0);
        protection
    }

    fn is_possible(&self) -> bool {
        self.file_size <= self.memory_size
            && self.address.checked_add(self.memory_size).is_some_and(|end| end <= PRIVATE.end)
            && self.offset <= i64::MAX as u64
            && (self.file_size == 0 || self.offset % PAGE_SIZE == self.address % PAGE_SIZE)
    }
}

pub struct Elf {
    pub is_movable: bool,
    pub entry: u64,
    /// The whole pages that the segments span, before any move.
    pub extent: Range<u64>,
    pub segments: Vec<Segment>,
    segments_offset: u64,
}

/// Fills a buffer from an offset in the file, and returns how much there was.
pub trait Read: Fn(u64, &mut [u8]) -> Result<usize> {}

impl<F: Fn(u64, &mut [u8]) -> Result<usize>> Read for F {}

fn read_exactly(read: &impl Read, offset: u64, buffer: &mut [u8]) -> Result<()> {
    check(offset <= i64::MAX as u64 && read(offset, buffer)? == buffer.len())
}

fn check(well_formed: bool) -> Result<()> {
    if well_formed { Ok(()) } else { Err(Errno::ENOEXEC) }
}

impl Elf {
    pub fn read(read: &impl Read) -> Result<Self> {
        let mut header = Header::new_zeroed();
        read_exactly(read, 0, header.as_mut_bytes())?;
        check(header.identity.starts_with(IDENTITY) && header.machine == X86_64)?;
        check(matches!(header.kind, EXECUTABLE | SHARED_OBJECT))?;
        check(
            usize::from(header.segment_size) == size_of::<Segment>()
                && (1..=MAX_SEGMENTS).contains(&header.segment_count),
        )?;

        let mut segments = Vec::new();
        segments.try_reserve_exact(header.segment_count.into())?;
        segments.resize(header.segment_count.into(), Segment::new_zeroed());
        read_exactly(read, header.segments_offset, segments.as_mut_bytes())?;

        let is_movable = header.kind == SHARED_OBJECT;
        let mut elf = Elf {
            is_movable,
            entry: header.entry,
            extent: 0..0,
            segments,
            segments_offset: header.segments_offset,
        };
        check(elf.loads().all(Segment::is_possible))?;
        let start = elf.loads().map(|segment| segment.address).min().ok_or(Errno::ENOEXEC)?;
        let end =
            elf.loads().map(|segment| segment.address + segment.memory_size).max().unwrap_or(start);
        elf.extent = start - start % PAGE_SIZE..end.next_multiple_of(PAGE_SIZE);
        Ok(elf)
    }

    fn of_kind(&self, kind: u32) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(move |segment| segment.kind == kind)
    }

    /// From the file, as Linux reckons them: all that can be executed, and the last segment.
    pub fn code_and_data(&self, shift: u64) -> (Range<u64>, Range<u64>) {
        let (mut code, mut data) = (0..0, 0..0);
        for segment in self.loads() {
            let start = segment.address.wrapping_add(shift);
            data = start..start.wrapping_add(segment.file_size);
            if segment.protection().contains(Protection::EXECUTE) {
                code = if code.is_empty() { start } else { code.start }..data.end;
            }
        }
        (code, data)
    }

    pub fn loads(&self) -> impl Iterator<Item = &Segment> {
        self.of_kind(LOAD).filter(|segment| segment.memory_size > 0 || segment.file_size > 0)
    }

    pub fn alignment(&self) -> u64 {
        let alignments = self.loads().map(|segment| segment.alignment);
        alignments
            .filter(|&alignment| alignment.is_power_of_two() && alignment <= 1 << 30)
            .fold(PAGE_SIZE, u64::max)
    }

    pub fn wants_executable_stack(&self) -> bool {
        self.of_kind(STACK).any(|segment| segment.protection().contains(Protection::EXECUTE))
    }

    /// Where the program headers are loaded, before any move.
    pub fn segments_address(&self) -> u64 {
        let holds_them = |segment: &&Segment| {
            (segment.offset..segment.offset + segment.file_size).contains(&self.segments_offset)
        };
        self.loads()
            .find(holds_them)
            .map_or(0, |segment| segment.address + (self.segments_offset - segment.offset))
    }

    pub fn interpreter(&self, read: &impl Read) -> Result<Option<Vec<u8>>> {
        let Some(segment) = self.of_kind(INTERPRETER).next() else { return Ok(None) };
        check((2..=MAX_PATH).contains(&segment.file_size))?;
        let mut path = alloc::vec![0; segment.file_size as usize];
        read_exactly(read, segment.offset, &mut path).map_err(|_| Errno::EIO)?;
        check(path.last() == Some(&0))?;
        path.truncate(path.iter().take_while(|&&byte| byte != 0).count());
        Ok(Some(path))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn reader(bytes: &[u8]) -> impl Read {
        move |offset, buffer: &mut [u8]| {
            Ok(std::io::Read::read(&mut bytes.get(offset as usize..).unwrap_or_default(), buffer)
                .unwrap())
        }
    }

    fn own_headers() -> &'static [u8] {
        static BYTES: std::sync::LazyLock<Vec<u8>> =
            std::sync::LazyLock::new(|| std::fs::read(std::env::current_exe().unwrap()).unwrap());
        &BYTES[..4096]
    }

    #[test]
    fn a_real_program_names_its_interpreter_and_holds_its_entry() {
        let read = reader(own_headers());
        let elf = Elf::read(&read).unwrap();
        assert!(elf.is_movable && elf.extent.contains(&elf.entry) && !elf.wants_executable_stack());
        assert!(elf.interpreter(&read).unwrap().unwrap().ends_with(b"ld-linux-x86-64.so.2"));
    }

    proptest! {
        #[test]
        fn damaged_headers_are_refused_or_stay_within_the_program(damage in prop::collection::vec((0..800usize, any::<u8>()), 1..8)) {
            let mut bytes = own_headers().to_vec();
            damage.into_iter().for_each(|(at, byte)| bytes[at] = byte);
            if let Ok(elf) = Elf::read(&reader(&bytes)) {
                let _ = elf.interpreter(&reader(&bytes));
                prop_assert!(elf.extent.end <= PRIVATE.end && elf.segments_address() <= elf.extent.end);
            }
        }
    }
}
