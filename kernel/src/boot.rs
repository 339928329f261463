//! Starting the supervisor, which is handed everything that there is.

use core::ops::Range;

use bulkhead_kernel_abi::boot::{BootInfo, Program, TscScale};
use bulkhead_kernel_abi::call::{BudgetSpec, MapFlags, PhysicalKind, Protection, Rights, Upcalls};
use bulkhead_kernel_abi::layout::{FIRST_STACK, PAGE_SIZE, PROGRAM_BASE};
use zerocopy::IntoBytes;

use crate::Result;
use crate::arch::Context;
use crate::objects::{Body, Budget, Capability, Domain, Mapping, Memory, Node, Source, Thread};
use crate::pages::{Access, Ref, free};

const RESERVATION: u64 = 1 << 20;

pub struct Machine {
    pub cpus: usize,
    pub scale: TscScale,
    pub pci_config: u64,
    pub iommu: u64,
    pub bundle: Range<u64>,
    pub supervisor: Program,
    pub image_window: Range<u64>,
}

pub fn start_supervisor(machine: Machine) {
    // The Budget itself takes one more page.
    let budget = Budget::root(free::untouched_pages() - 1, u64::MAX >> (64 - machine.cpus));
    start(&budget, machine).expect("the supervisor could not be started");
}

fn start(budget: &Ref<Budget>, machine: Machine) -> Result<()> {
    let own = BudgetSpec { reservation: RESERVATION, threads: 1, ..BudgetSpec::UNLIMITED };
    let domain = Domain::new(&Budget::new(budget, &own)?, None, false)?;
    let bundle = Ref::new(budget, Memory::Physical(machine.bundle, PhysicalKind::Sealed))?;
    let program = machine.supervisor;

    let shift = program.offset.wrapping_sub(PROGRAM_BASE);
    let source = Source { memory: bundle.clone(), shift, shared: false, inherited: false };
    let stack = (FIRST_STACK, Protection::READ | Protection::WRITE, false);
    for (range, protection, in_bundle) in program.parts().into_iter().chain([stack]) {
        if !range.is_empty() {
            let source = in_bundle.then(|| source.clone());
            let describe =
                |range| Mapping { range, source, protection, allowed: protection, tag: 0 };
            domain.common.map(range.start, range.end - range.start, MapFlags::EXACT, describe)?;
        }
    }

    let all = Rights::all();
    let info = BootInfo {
        scale: machine.scale,
        pci_config: machine.pci_config,
        iommu: machine.iommu,
        image_window: machine.image_window.start,
        image_window_size: machine.image_window.end - machine.image_window.start,
        cpus: machine.cpus as u64,
        node: domain.install(Capability::Node(Ref::new(budget, Node)?), all)?,
        budget: domain.install(Capability::Budget(budget.clone()), all)?,
        space: domain.install(Capability::Space(domain.common.clone()), all)?,
        bundle: domain.install(Capability::Memory(bundle), all - Rights::WRITE)?,
    };
    let address = FIRST_STACK.end - size_of::<BootInfo>().next_multiple_of(16) as u64;
    domain
        .common
        .page(address, Access::Write, &mut None)?
        .write(address % PAGE_SIZE, info.as_bytes());

    let context = Context::new(program.entry, address, address);
    domain.admit(Body::new(
        &Thread::new(&domain, &domain.budget)?,
        domain.common.clone(),
        context,
        Upcalls::default(),
    )?)
}
