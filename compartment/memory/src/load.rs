//! Making a new address space for an ELF program. The caller's own is not touched, so it can go on
//! if this fails.

use alloc::sync::Arc;

use bulkhead_abi::call::{MapFlags, MapRequest, Protection};
use bulkhead_abi::layout::{PAGE_SIZE, PRIVATE};
use bulkhead_base::platform::budget;
use bulkhead_base::{Errno, Mutex, Result, random};
use bulkhead_task::Space;
use bulkhead_vfs::{AtFlags, Caller, DirFd, OpenFile};
use linux_raw_sys::auxvec::{AT_BASE, AT_ENTRY, AT_PHDR, AT_PHENT, AT_PHNUM, AT_SYSINFO_EHDR};

use crate::elf::{Elf, Segment};
use crate::growth::stack_size_for;
use crate::map::Source;
use crate::space::{Layout, READ_WRITE};
use crate::{AddressSpace, Invocation, Marks, MmapFlags, Object, vdso};

/// Each base moves by up to this much. The figures are Linux's.
const MOVABLE_BASE: u64 = 0x5555_5555_4000;
const PROGRAM_RANDOMNESS: u64 = 1 << 40;
const STACK_RANDOMNESS: u64 = 1 << 34;
const HEAP_RANDOMNESS: u64 = 1 << 25;
/// Half of Linux's, since the personality has the top of the range in which sanitizers expect libraries.
const MAPPING_RANDOMNESS: u64 = 1 << 39;
/// The least that the stack can grow by, if its limit is raised.
const STACK_GAP: u64 = 128 << 20;

pub struct Loaded {
    pub memory: AddressSpace,
    pub entry: u64,
    pub stack: u64,
}

pub fn load(caller: &Caller, file: &Arc<OpenFile>, invocation: &Invocation) -> Result<Loaded> {
    let read = |offset, buffer: &mut [u8]| file.read_at(offset, buffer);
    let program = Elf::read(&read)?;
    let interpreter = program.interpreter(&read)?.map(|path| {
        let file = caller.open_executable(DirFd::CWD, &path, AtFlags::empty())?;
        let elf = Elf::read(&|offset, buffer: &mut [u8]| file.read_at(offset, buffer))
            .map_err(|_| Errno::ELIBBAD)?;
        Result::Ok((file, elf))
    });
    let interpreter = interpreter.transpose()?;

    let memory = AddressSpace {
        space: Space::new(&budget())?,
        executable: file.location().clone(),
        aio_contexts: Mutex::default(),
        layout: Mutex::default(),
    };
    let mut layout = Layout::default();
    let random_pages = |below: u64| match invocation.is_randomised {
        true => (random::number() % below) & !(PAGE_SIZE - 1),
        false => 0,
    };
    let stack_size = stack_size_for(invocation.stack_limit);
    let stack_top = PRIVATE.end - PAGE_SIZE - random_pages(STACK_RANDOMNESS);
    layout.stack = stack_top - stack_size..stack_top;
    layout.mapping_top = stack_top - stack_size - STACK_GAP - random_pages(MAPPING_RANDOMNESS);
    let protection = if program.wants_executable_stack() { Protection::all() } else { READ_WRITE };
    let stack = MapRequest {
        address: stack_top - stack_size,
        size: stack_size,
        protection,
        flags: MapFlags::EXACT,
        tag: Marks::STACK.bits(),
        ..MapRequest::default()
    };
    memory.raw_map(&stack)?;

    let base = MOVABLE_BASE + random_pages(PROGRAM_RANDOMNESS);
    let shift = memory.map_elf(&mut layout, file, &program, base)?;
    (layout.landmarks.code, layout.landmarks.data) = program.code_and_data(shift);
    let heap = program.extent.end.wrapping_add(shift) + random_pages(HEAP_RANDOMNESS);
    layout.landmarks.heap = heap..heap;
    let (mut entry, mut interpreter_shift) = (program.entry.wrapping_add(shift), 0);
    if let Some((file, elf)) = &interpreter {
        let base = layout
            .mapping_top
            .checked_sub(elf.extent.end - elf.extent.start)
            .ok_or(Errno::ELIBBAD)?;
        interpreter_shift = memory.map_elf(&mut layout, file, elf, base)?;
        entry = elf.entry.wrapping_add(interpreter_shift);
    }

    let facts = [
        (AT_SYSINFO_EHDR, vdso::map(&memory, layout.mapping_top)?),
        (AT_PHDR, program.segments_address().wrapping_add(shift)),
        (AT_PHENT, size_of::<Segment>() as u64),
        (AT_PHNUM, program.segments.len() as u64),
        (AT_BASE, interpreter_shift),
        (AT_ENTRY, program.entry.wrapping_add(shift)),
    ];
    invocation.write_stack(&memory, &mut layout.landmarks, stack_top, &facts)?;
    let stack = layout.landmarks.stack;
    *memory.layout.lock() = layout;
    Ok(Loaded { memory, entry, stack })
}

impl AddressSpace {
    /// Returns how far the file was moved from the addresses that it names.
    fn map_elf(
        &self,
        layout: &mut Layout,
        file: &Arc<OpenFile>,
        elf: &Elf,
        base: u64,
    ) -> Result<u64> {
        let shift = if elf.is_movable {
            (base - base % elf.alignment()).wrapping_sub(elf.extent.start)
        } else {
            0
        };
        let mut place = |request, object| self.place(layout, request, MmapFlags::FIXED, object);
        for segment in elf.loads() {
            let (address, protection) = (segment.address.wrapping_add(shift), segment.protection());
            let (start, file_end) = (address - address % PAGE_SIZE, address + segment.file_size);
            let mut mapped_end = start;
            if segment.file_size > 0 {
                mapped_end = file_end.next_multiple_of(PAGE_SIZE);
                let offset = segment.offset - address % PAGE_SIZE;
                let size = mapped_end - start;
                let mut request = MapRequest {
                    address: start,
                    size,
                    offset,
                    protection,
                    ..MapRequest::default()
                };
                let source = Source::of(Object::File(file.clone(), None), &mut request)?;
                place(request, source.object)?;
                if segment.memory_size > segment.file_size && protection.contains(Protection::WRITE)
                {
                    static ZEROES: [u8; PAGE_SIZE as usize] = [0; _];
                    self.write(file_end, &ZEROES[..(mapped_end - file_end) as usize])?;
                }
            }
            let end = (address + segment.memory_size).next_multiple_of(PAGE_SIZE);
            if end > mapped_end {
                let (address, size) = (mapped_end, end - mapped_end);
                place(MapRequest { address, size, protection, ..MapRequest::default() }, None)?;
            }
        }
        Ok(shift)
    }
}
