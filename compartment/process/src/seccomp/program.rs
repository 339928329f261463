//! Classic BPF, as far as a filter of system calls may use it.
//!
//! A program is decoded and checked once. It then jumps only forward and within itself, ends with a
//! return, and reads no word of scratch memory that it has not written.

use alloc::vec::Vec;

use bulkhead_base::{Errno, Result};
use linux_raw_sys::ptrace::*;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A `struct seccomp_data`, in words.
pub type Input = [u32; 16];

/// A `struct sock_filter`.
#[repr(C)]
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
pub struct Encoded {
    code: u16,
    if_true: u8,
    if_false: u8,
    constant: u32,
}

#[derive(Clone, Copy)]
enum Operand {
    Constant(u32),
    Accumulator,
    Index,
    Input(u8),
    Scratch(u8),
}

#[derive(Clone, Copy)]
enum Instruction {
    Load(Operand),
    LoadIndex(Operand),
    Store(u8, Operand),
    /// `None` stands for a division by zero.
    Compute(fn(u32, u32) -> Option<u32>, Operand),
    Skip(u32),
    /// How many to skip if the test fails, and if it holds.
    Branch(fn(u32, u32) -> bool, Operand, [u8; 2]),
    Return(Operand),
}

pub struct Program {
    instructions: Vec<Instruction>,
    /// It comes from the host, and so needs no `no_new_privs`.
    pub is_imposed: bool,
}

impl Encoded {
    fn decode(self) -> Option<Instruction> {
        const CLASS: u32 = 7;
        let (code, constant) = (u32::from(self.code), self.constant);
        let (class, mode) = (code & CLASS, code & !CLASS);
        let slot = (constant < BPF_MEMWORDS).then_some(constant as u8);
        let operand = if code & BPF_X == 0 { Operand::Constant(constant) } else { Operand::Index };
        let source = || match mode {
            BPF_IMM => Some(Operand::Constant(constant)),
            BPF_LEN => Some(Operand::Constant(size_of::<Input>() as u32)),
            BPF_MEM => slot.map(Operand::Scratch),
            BPF_ABS if class == BPF_LD && constant.is_multiple_of(4) => {
                (constant < size_of::<Input>() as u32).then_some(Operand::Input(constant as u8 / 4))
            }
            _ => None,
        };
        Some(match (class, mode) {
            (BPF_LD, _) => Instruction::Load(source()?),
            (BPF_LDX, _) => Instruction::LoadIndex(source()?),
            (BPF_ST, 0) => Instruction::Store(slot?, Operand::Accumulator),
            (BPF_STX, 0) => Instruction::Store(slot?, Operand::Index),
            (BPF_MISC, BPF_TAX) => Instruction::LoadIndex(Operand::Accumulator),
            (BPF_MISC, BPF_TXA) => Instruction::Load(Operand::Index),
            (BPF_ALU, BPF_DIV) if constant == 0 => return None,
            (BPF_ALU, BPF_LSH | BPF_RSH) if constant >= u32::BITS => return None,
            (BPF_ALU, BPF_NEG) => Instruction::Compute(|a, _| Some(a.wrapping_neg()), operand),
            (BPF_ALU, _) => Instruction::Compute(operation(mode & !BPF_X)?, operand),
            (BPF_JMP, BPF_JA) => Instruction::Skip(constant),
            (BPF_JMP, _) => {
                Instruction::Branch(test(mode & !BPF_X)?, operand, [self.if_false, self.if_true])
            }
            (BPF_RET, BPF_K) => Instruction::Return(operand),
            (BPF_RET, BPF_A) => Instruction::Return(Operand::Accumulator),
            _ => return None,
        })
    }
}

fn operation(code: u32) -> Option<fn(u32, u32) -> Option<u32>> {
    Some(match code {
        BPF_ADD => |a, b| Some(a.wrapping_add(b)),
        BPF_SUB => |a, b| Some(a.wrapping_sub(b)),
        BPF_MUL => |a, b| Some(a.wrapping_mul(b)),
        BPF_DIV => u32::checked_div,
        BPF_OR => |a, b| Some(a | b),
        BPF_AND => |a, b| Some(a & b),
        BPF_XOR => |a, b| Some(a ^ b),
        BPF_LSH => |a, b| Some(a.wrapping_shl(b)),
        BPF_RSH => |a, b| Some(a.wrapping_shr(b)),
        _ => return None,
    })
}

fn test(code: u32) -> Option<fn(u32, u32) -> bool> {
    Some(match code {
        BPF_JEQ => |a, b| a == b,
        BPF_JGT => |a, b| a > b,
        BPF_JGE => |a, b| a >= b,
        BPF_JSET => |a, b| a & b != 0,
        _ => return None,
    })
}

impl Program {
    /// Fails with `EINVAL` for one that is not fit to run.
    pub fn new(length: usize, fetch: &dyn Fn(usize) -> Result<Encoded>) -> Result<Self> {
        if !(1..=BPF_MAXINSNS as usize).contains(&length) {
            return Err(Errno::EINVAL);
        }
        // For each instruction, the words of scratch memory that every way to it has written.
        let (mut instructions, mut written) = (Vec::new(), Vec::new());
        instructions.try_reserve_exact(length)?;
        written.try_reserve_exact(length)?;
        written.extend((0..length).map(|index| if index == 0 { 0 } else { u16::MAX }));
        for index in 0..length {
            let (instruction, mut known) =
                (fetch(index)?.decode().ok_or(Errno::EINVAL)?, written[index]);
            let skips: &[u32] = match instruction {
                Instruction::Load(Operand::Scratch(slot))
                | Instruction::LoadIndex(Operand::Scratch(slot))
                    if known & 1 << slot == 0 =>
                {
                    return Err(Errno::EINVAL);
                }
                Instruction::Store(slot, _) => {
                    known |= 1 << slot;
                    &[0]
                }
                Instruction::Skip(count) => &[count],
                Instruction::Branch(_, _, skips) => &skips.map(u32::from),
                Instruction::Return(_) => &[],
                _ => &[0],
            };
            for &skip in skips {
                *written.get_mut(index + 1 + skip as usize).ok_or(Errno::EINVAL)? &= known;
            }
            instructions.push(instruction);
        }
        Ok(Program { instructions, is_imposed: false })
    }

    pub fn length(&self) -> usize {
        self.instructions.len()
    }

    pub fn run(&self, input: &Input) -> u32 {
        let (mut accumulator, mut index, mut scratch) = (0, 0, [0; BPF_MEMWORDS as usize]);
        let mut next = 0;
        loop {
            let value = |operand| match operand {
                Operand::Constant(value) => value,
                Operand::Accumulator => accumulator,
                Operand::Index => index,
                Operand::Input(word) => input[usize::from(word)],
                Operand::Scratch(slot) => scratch[usize::from(slot)],
            };
            match self.instructions[next] {
                Instruction::Load(operand) => accumulator = value(operand),
                Instruction::LoadIndex(operand) => index = value(operand),
                Instruction::Store(slot, operand) => scratch[usize::from(slot)] = value(operand),
                Instruction::Compute(operation, operand) => {
                    let Some(result) = operation(accumulator, value(operand)) else { return 0 };
                    accumulator = result;
                }
                Instruction::Skip(count) => next += count as usize,
                Instruction::Branch(test, operand, skips) => {
                    next += usize::from(skips[usize::from(test(accumulator, value(operand)))])
                }
                Instruction::Return(operand) => return value(operand),
            }
            next += 1;
        }
    }
}
