//! What each call takes, and how often it is made.

use bulkhead_kernel_abi::call::{Call, HandleInfo, ObjectKind};

#[derive(Clone, Copy)]
pub enum Argument {
    Held(ObjectKind),
    Optional(ObjectKind),
    AnyHandle,
    /// A handle to replace in another Domain, or mostly none.
    Place,
    Mostly(&'static [u64]),
    Exactly(&'static [u64]),
    Address,
    /// Mostly one of two words, so that waits and wakes meet.
    Word,
    Size,
    Offset,
    Deadline,
    Cpus,
    SomeRights,
    /// Pointers: to bytes, or to a structure that is made for the call.
    Buffer,
    ToBudgetSpec,
    ToMapRequest,
    ToMessage,
    ToRegisters,
    ToThreadSpec,
}

pub fn weight(call: Call) -> usize {
    use Call::*;
    match call {
        DomainExit | ThreadExit | ThreadResume | NodeHalt => 1,
        BudgetKill => 3,
        SpaceMap => 60,
        MemoryCreate | MemoryWrite | ThreadCreate | SpaceEnter | DomainGrant => 20,
        DomainFreeze | DomainClone | DomainThaw | SpaceClone | SpacePopulate => 16,
        _ => 8,
    }
}

/// Whether a table has each kind of object that the call needs.
pub fn can_work(call: Call, table: &[HandleInfo]) -> bool {
    signature(call).into_iter().all(|argument| match argument {
        Argument::Held(kind) => table.iter().any(|info| info.kind == kind as u32),
        _ => true,
    })
}

pub fn signature(call: Call) -> Vec<Argument> {
    use {Argument::*, Call::*, ObjectKind::*};
    let (space, signal, small) = (Optional(Space), Optional(Signal), Mostly(&[0, 1, 2, 3, 40]));
    let (how, mask) = (Mostly(&[0, 1, 2, 3, 7]), Mostly(&[1, 2, u32::MAX as u64]));
    let (budget, memory, node) = (Held(Budget), Held(Memory), Held(Node));
    match call {
        HandleClose => vec![AnyHandle],
        HandleDuplicate => vec![AnyHandle, SomeRights],
        HandleReserve | DomainExit => vec![small],
        HandleRevoke => vec![AnyHandle],
        BudgetCreate => vec![budget, ToBudgetSpec],
        BudgetKill | DomainCreate | EndpointCreate => vec![budget, signal],
        BudgetUsage | BudgetLoad => vec![budget, Buffer],
        BudgetBill => vec![Optional(Budget)],
        DomainSpace | DomainFreeze | DomainThaw => vec![Held(Domain)],
        DomainGrant => vec![Held(Domain), AnyHandle, SomeRights, Place],
        DomainStatus => vec![Held(Domain), Buffer],
        DomainHandle => vec![Held(Domain), small, Buffer],
        DomainClone => vec![Held(Domain), budget, signal, Mostly(&[0, 1])],
        SpaceCreate | PortCreate => vec![budget],
        SpaceClone => vec![space, budget],
        SpaceEnter => vec![Held(Space)],
        SpaceMap => vec![space, ToMapRequest],
        SpaceUnmap | SpaceDiscard | SpacePopulate => vec![space, Address, Size],
        SpaceProtect => vec![space, Address, Size, Mostly(&[0, 1, 3, 3, 5, 7])],
        SpaceMove => vec![space, Address, Size, Address],
        SpaceQuery | SpaceSurvey => vec![space, Address, Buffer],
        SpaceTag => vec![space, Address, Size, small],
        SpaceUsage => vec![space, Buffer],
        SpaceSeek => vec![space, Address],
        SpaceRead | SpaceWrite => vec![space, Address, Buffer, Offset],
        MemoryCreate => vec![budget, Size, Mostly(&[1, 1, 2])],
        MemorySlice => vec![memory, budget, Offset, Size],
        MemoryResize | MemorySeek => vec![memory, Offset],
        MemoryDiscard => vec![memory, Offset, Offset],
        MemoryRead | MemoryWrite => vec![memory, Offset, Buffer, Offset],
        MemoryInfo => vec![memory, Buffer],
        ThreadCreate => vec![Optional(Domain), space, ToThreadSpec],
        ThreadExit => vec![Address],
        ThreadKick => vec![Held(Thread)],
        ThreadYield | ThreadCpu | ThreadFence => vec![],
        ThreadTime => vec![Optional(Thread)],
        ThreadUsage => vec![Optional(Thread), Buffer],
        ThreadBind => vec![Optional(Thread), Cpus],
        ThreadResume => vec![ToRegisters, Mostly(&[0, 1])],
        AddressWait => vec![Word, Mostly(&[0]), Deadline, how, mask],
        AddressWake => vec![Word, small, how, mask],
        AddressRequeue => vec![Word, small, how, Word],
        AddressCompare => vec![Address, how, Held(Space), Address],
        PortWait => vec![Held(Port), Deadline],
        SignalCreate => vec![Held(Port), budget, small],
        SignalRaise => vec![Held(Signal)],
        EndpointReceive => vec![Held(Endpoint), Buffer, Deadline],
        GateCreate => vec![Held(Endpoint), budget, small],
        GateCall => vec![Held(Gate), ToMessage],
        ReplySend => vec![Held(Reply), ToMessage],
        // Other tests read the first pages of the model's devices.
        NodeMemory => {
            let address = Exactly(&[0x8_0000, 0x8_0000, 0x8_0001, 0xf_f000, 0x10_0000, !0xfff]);
            vec![node, budget, address, Size, Mostly(&[1, 1, 2])]
        }
        NodeAddress => vec![node, memory, Offset],
        NodeInterrupt => vec![node, budget, Held(Signal), Buffer],
        NodeSpare => vec![node, Buffer],
        NodeLog => vec![node, Buffer, Exactly(&[0, 1, 128, 129, 5000])],
        // With the Node itself, it would end the test.
        NodeHalt => vec![Exactly(&[0, u64::MAX])],
    }
}
