//! Values for a call's arguments: mostly ones that can work, and otherwise ones at some boundary.

use bulkhead_fuzz::Case;
use bulkhead_kernel_abi::call::{
    BudgetSpec, Handle, HandleInfo, Message, ObjectKind, Registers, ThreadSpec, Upcalls,
};
use bulkhead_kernel_abi::layout::COMMON;
use zerocopy::IntoBytes;

use super::signatures::Argument;
use crate::arch;
use crate::tests::prelude::*;
use crate::tests::ring3::{ENTRY, RECOVER};
use crate::tests::task::SCRATCH;

pub struct Arguments<'a> {
    pub task: Task,
    pub live: &'a [HandleInfo],
    pub stale: &'a [u64],
    /// The number for a new thread.
    pub child: u64,
    /// What must be stored at [`Self::structure_address`] before the call.
    pub structure: Vec<u8>,
}

/// Few enough that calls meet, and across the borders of page tables and of the two ranges.
pub fn address(case: &mut Case) -> u64 {
    let rare = [0, BASE - 2 * PAGE, COMMON.start - 2 * PAGE, COMMON.end - 2 * PAGE, 1 << 39];
    let usual = [BASE, BASE, BASE, BASE + 510 * PAGE, SCRATCH.end];
    let base = case.mostly(&[&usual[..], &usual, &usual, &rare].concat());
    let within = if case.one_in(16) { case.pick(&[1, 4, PAGE - 4]) } else { 0 };
    base.wrapping_add(case.pick(&[0, 0, 0, 1, 2, 4]) * PAGE + within)
}

fn size(case: &mut Case) -> u64 {
    case.mostly(&[0, 1, 1, 1, 1, 2, 2, 4, 4, 8, 8, 70, 1030].map(|pages| pages * PAGE))
}

fn cpus(case: &mut Case) -> u64 {
    case.pick(&[u64::MAX, u64::MAX, u64::MAX, 1 << arch::cpu(), !(1 << arch::cpu()), 0])
}

impl Arguments<'_> {
    pub fn structure_address(&self) -> u64 {
        SCRATCH.start + self.task.number % 1024 * 256
    }

    fn handle(&self, case: &mut Case, kind: Option<ObjectKind>) -> u64 {
        let kind = kind.filter(|_| !case.one_in(20));
        let fits = |info: &&HandleInfo| kind.is_none_or(|kind| kind as u32 == info.kind);
        let fitting: Vec<_> = self.live.iter().filter(fits).map(|info| info.handle.0).collect();
        match case.u8(..30) {
            0 => case.choice(self.stale).copied().unwrap_or(0),
            1 => case.choice(fitting).unwrap_or(0) ^ 1 << case.u32(..64),
            _ => case.choice(fitting).unwrap_or_else(|| case.edge()),
        }
    }

    fn optional(&self, case: &mut Case, kind: ObjectKind) -> u64 {
        let has_one = self.live.iter().any(|info| info.kind == kind as u32);
        if case.one_in(if has_one { 2 } else { 20 }) { self.handle(case, Some(kind)) } else { 0 }
    }

    fn point_at(&mut self, case: &mut Case, bytes: &[u8]) -> u64 {
        self.structure = bytes.into();
        if case.one_in(25) { address(case) } else { self.structure_address() }
    }

    pub fn make(&mut self, case: &mut Case, argument: Argument) -> u64 {
        match argument {
            Argument::Held(kind) => self.handle(case, Some(kind)),
            Argument::Optional(kind) => self.optional(case, kind),
            Argument::Place if !case.one_in(4) => 0,
            Argument::AnyHandle | Argument::Place => self.handle(case, None),
            Argument::Mostly(usual) => case.mostly(usual),
            Argument::Exactly(choices) => case.pick(choices),
            Argument::Word if !case.one_in(4) => SCRATCH.end - case.pick(&[4, 4, 8]),
            Argument::Address | Argument::Word => address(case),
            Argument::Size => size(case),
            Argument::Offset => {
                case.mostly(&[0, 0, 8, 100, PAGE, PAGE, PAGE + 1, 3 * PAGE, 70 * PAGE])
            }
            Argument::Deadline => case.pick(&[0, 0, 1, NEVER - 1, NEVER]),
            Argument::Cpus => cpus(case),
            Argument::SomeRights => {
                let some = case.u64(..=ALL);
                case.mostly(&[ALL, ALL, some, bits(Rights::READ | Rights::INHERIT)])
            }
            Argument::Buffer if case.one_in(4) => address(case),
            Argument::Buffer => SCRATCH.start + 64 * PAGE + case.pick(&[0, PAGE - 8]),
            Argument::ToBudgetSpec => {
                let spec = BudgetSpec {
                    reservation: case.mostly(&[0, 0, PAGE, 30 * PAGE]),
                    limit: case.mostly(&[u64::MAX, u64::MAX, 10 * PAGE, 100 * PAGE, 200 * PAGE]),
                    threads: case.mostly(&[u64::MAX, u64::MAX, 1, 3]),
                    cpus: cpus(case),
                    // A small one would have the test wait while a debt is paid off.
                    quota: case.pick(&[0, 0, 0, 0, 900, 1 << 32, 1 << 63, u64::MAX]),
                    shares: case.mostly(&[1, 1024, BudgetSpec::MOST_SHARES]),
                };
                self.point_at(case, spec.as_bytes())
            }
            Argument::ToMapRequest => {
                let request = self.map_request(case);
                self.point_at(case, request.as_bytes())
            }
            Argument::ToMessage => {
                let carry = |()| Handle(if case.one_in(4) { self.handle(case, None) } else { 0 });
                let message = Message { handles: [(); _].map(carry), badge: 1, words: [2; 6] };
                self.point_at(case, message.as_bytes())
            }
            Argument::ToRegisters => {
                let (rip, rflags) = (case.mostly(&[ENTRY, BASE]), case.edge());
                let (rbx, r15) = (self.task.number, 1);
                let registers = Registers { rip, rflags, rbx, r15, ..Registers::default() };
                self.point_at(case, registers.as_bytes())
            }
            Argument::ToThreadSpec => {
                let frame = case.mostly(&[SCRATCH.start + 200 * PAGE, SCRATCH.end]);
                let hosting = Upcalls { frame, syscall: ENTRY, event: ENTRY, recover: 0 };
                let upcalls = case.pick(&[Upcalls::default(), hosting]);
                let upcalls = Upcalls { recover: case.mostly(&[RECOVER]), ..upcalls };
                let (entry, stack) = (case.mostly(&[ENTRY]), case.edge());
                let spec = ThreadSpec { entry, stack, argument: self.child, upcalls };
                self.point_at(case, spec.as_bytes())
            }
        }
    }

    fn map_request(&self, case: &mut Case) -> MapRequest {
        let memory = Handle(self.optional(case, ObjectKind::Memory));
        let placing = case.mostly(&[0, 2, 4, 4, 4, 4, 4 | 8, 4 | 8 | 16]) as u32;
        let flags = MapFlags::from_bits_retain(placing | u32::from(memory.0 != 0 && case.bool()));
        let is_alike = flags.contains(MapFlags::ALIKE);
        MapRequest {
            address: address(case),
            size: size(case).max(case.pick(&[0, 8 * PAGE])),
            memory,
            offset: if is_alike { address(case) } else { case.mostly(&[0, 0, 0, PAGE]) },
            protection: Protection::from_bits_retain(case.mostly(&[1, 3, 3, 3, 7, 0]) as u32),
            flags,
            tag: case.u64(..2),
        }
    }
}
