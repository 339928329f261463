//! Turns the linker's ELF files into what the node boots from.

use std::fmt::Write;

use anyhow::{Context, Result, bail, ensure};
use bulkhead_abi::boot::{Bundle, Program};
use bulkhead_abi::layout::{PAGE_SIZE, PROGRAM_BASE};
use object::elf::{ET_EXEC, FileHeader64, PF_R, PF_W, PF_X, PT_LOAD, PT_NOTE};
use object::read::elf::{ElfFile64, FileHeader, ProgramHeader};
use object::{LittleEndian as LE, Object, ObjectSymbol, SymbolKind};
use zerocopy::IntoBytes;

type Elf<'a> = ElfFile64<'a, LE>;

fn parse(file: &[u8]) -> Result<Elf<'_>> {
    let elf = Elf::parse(file)?;
    ensure!(elf.elf_header().e_type(LE) == ET_EXEC, "it is not linked at a fixed address");
    Ok(elf)
}

/// Keeps the headers and the segments. Symbols and debug information follow those in the file.
pub fn kernel(file: &[u8]) -> Result<Vec<u8>> {
    let segments = parse(file)?.elf_program_headers();
    ensure!(segments.iter().any(|segment| segment.p_type(LE) == PT_NOTE), "it has no PVH note");
    let ends = segments.iter().map(|segment| segment.p_offset(LE) + segment.p_filesz(LE));
    let mut kernel = file[..ends.max().unwrap_or(0) as usize].to_vec();

    let (header, _) = object::from_bytes_mut::<FileHeader64<LE>>(&mut kernel)
        .ok()
        .context("its segments are empty")?;
    header.e_shoff.set(LE, 0);
    header.e_shnum.set(LE, 0);
    header.e_shstrndx.set(LE, 0);
    Ok(kernel)
}

pub fn bundle(programs: &[(&str, Vec<u8>)]) -> Result<Vec<u8>> {
    let mut table = Bundle::default();
    ensure!(programs.len() <= table.programs.len(), "the bundle has too many programs");
    let mut bundle = vec![0; PAGE_SIZE as usize];
    for (entry, (name, file)) in table.programs.iter_mut().zip(programs) {
        *entry = append(&mut bundle, file).with_context(|| format!("cannot pack {name}"))?;
        entry.name[..name.len()].copy_from_slice(name.as_bytes());
    }
    bundle[..size_of::<Bundle>()].copy_from_slice(table.as_bytes());
    Ok(bundle)
}

/// Appends a program's text, read-only data and data, each padded to whole pages.
fn append(bundle: &mut Vec<u8>, file: &[u8]) -> Result<Program> {
    let elf = parse(file)?;
    let mut program =
        Program { offset: bundle.len() as u64, entry: elf.entry(), ..Program::default() };
    let mut loaded = (elf.elf_program_headers().iter())
        .filter(|segment| segment.p_type(LE) == PT_LOAD && segment.p_memsz(LE) > 0)
        .peekable();

    let mut address = PROGRAM_BASE;
    for (flags, size) in [
        (PF_R | PF_X, &mut program.text_size),
        (PF_R, &mut program.rodata_size),
        (PF_R | PF_W, &mut program.data_size),
    ] {
        let Some(segment) = loaded.next_if(|segment| segment.p_flags(LE) == flags) else {
            continue;
        };
        let start = segment.p_vaddr(LE);
        ensure!(start == address, "a segment starts at {start:#x} instead of {address:#x}");
        bundle.extend(segment.data(LE, file).ok().context("a segment lies outside the file")?);
        bundle.resize(bundle.len().next_multiple_of(PAGE_SIZE as usize), 0);
        *size = segment.p_filesz(LE).next_multiple_of(PAGE_SIZE);
        program.bss_size = segment.p_memsz(LE).next_multiple_of(PAGE_SIZE) - *size;
        ensure!(program.bss_size == 0 || flags & PF_W != 0, "a read-only segment has a bss");
        address += *size;
    }
    if let Some(segment) = loaded.next() {
        bail!("the segment at {:#x} is not text, rodata or data, in order", segment.p_vaddr(LE));
    }
    Ok(program)
}

/// The table that `src/symbols.rs` reads.
pub fn symbols(files: &[(&str, Vec<u8>)]) -> Result<String> {
    let mut functions = Vec::new();
    for (program, file) in files {
        for symbol in parse(file)?.symbols() {
            if symbol.kind() == SymbolKind::Text && symbol.size() > 0 {
                functions.push((program, symbol.address(), symbol.size(), symbol.name()?));
            }
        }
    }
    functions.sort_unstable();
    functions.dedup_by_key(|(program, start, ..)| (*program, *start));

    let mut table = String::new();
    for (program, start, size, name) in functions {
        writeln!(table, "{program} {start:x} {size:x} {:#}", rustc_demangle::demangle(name))?;
    }
    Ok(table)
}
