//! The switch as a task: its control gate, and the handles behind each port.

#![cfg_attr(target_os = "none", no_std, no_main)]

extern crate alloc;

use alloc::vec::Vec;
use core::convert::Infallible;

use bulkhead_abi::boot::TscScale;
use bulkhead_abi::call::{HEADROOM, Handle, MESSAGE_HANDLES, Message};
use bulkhead_abi::layout::FIRST_STACK;
use bulkhead_abi::network::{CONTROL_KEY, PAIR_SIZE, PortSpec, Rule, SwitchRequest};
use bulkhead_packet_ring::{Pair, Side};
use bulkhead_switch::{Switch, Wire};
use bulkhead_task::{
    Budget, Capability, Domain, Endpoint, Error, Grants, Memory, Port, Result, Signal, Space,
    nanoseconds,
};
use zerocopy::IntoBytes;

bulkhead_task::entry!(serve, Grants);
bulkhead_task::system_task!("switch");

/// A call's handles, and its reply's. There must always be room for them, if only to refuse it.
const CALL_HANDLES: usize = MESSAGE_HANDLES + 1;

/// Committed at the start: the ports' tables may fill the Budget, and a fault would then end the node.
const STACK_SIZE: u64 = 32 << 10;

struct Client<'a> {
    space: &'a Space,
    packets: Memory,
    mapped_at: Option<u64>,
    doorbell: Signal,
    payer: Budget,
}

impl Wire for Client<'_> {
    fn map(&mut self) -> Result<Pair> {
        // A packet must not take the memory that the personality needs to go on.
        let (owed, usage) = (PAIR_SIZE - self.packets.info()?.committed, self.payer.usage()?);
        if owed > 0 && usage.memory + owed + HEADROOM > usage.limit {
            return Err(Error::NoMemory);
        }
        let (pair, address) = Pair::map(self.space, &self.packets, Side::Switch)?;
        self.mapped_at = Some(address);
        Ok(pair)
    }

    fn ring(&self) {
        self.doorbell.raise();
    }

    fn bill(&self) {
        Budget::bill(Some(&self.payer));
    }
}

impl Drop for Client<'_> {
    fn drop(&mut self) {
        if let Some(address) = self.mapped_at {
            // SAFETY: the rings are dropped with their port. Removing a whole mapping cannot fail.
            let _ = unsafe { self.space.unmap(address..address + PAIR_SIZE) };
        }
    }
}

struct Task<'a> {
    space: &'a Space,
    port: Port,
    control: Endpoint,
    switch: Switch<Client<'a>>,
}

fn serve(grants: Grants) -> ! {
    let space: Space = grants.take("space");
    RUNTIME.start(&space, grants.take("log"));
    let scale =
        TscScale { base: grants.value("tsc base"), multiplier: grants.value("tsc multiplier") };
    let (port, control) = (grants.take("port"), grants.take("control"));
    let Err(error) = Task { space: &space, port, control, switch: Switch::default() }.run(&scale);
    panic!("the switch cannot go on: {error:?}")
}

impl Task<'_> {
    fn run(&mut self, scale: &TscScale) -> Result<Infallible> {
        self.space.populate(FIRST_STACK.end - STACK_SIZE..FIRST_STACK.end)?;
        Domain::reserve_handles(CALL_HANDLES)?;
        loop {
            match self.port.wait(self.switch.step(nanoseconds(scale))) {
                Ok(CONTROL_KEY) => self.answer_call()?,
                Err(Error::TimedOut) => {}
                number => self.switch.rung(number? as usize),
            }
        }
    }

    /// The supervisor makes one call at a time, and each raises the Signal.
    fn answer_call(&mut self) -> Result<()> {
        let (message, reply) = self.control.receive(0)?;
        let mut answer = Message::default();
        let mut opened = None;
        match SwitchRequest::from_number(message.words[0]).ok_or(Error::BadArgument)? {
            SwitchRequest::Close => self.switch.close(message.words[1] as usize),
            SwitchRequest::Open => match self.open(message.handles) {
                Ok((number, doorbell)) => {
                    answer.words[1] = number as u64;
                    answer.handles[0] = opened.insert(doorbell).handle();
                }
                Err(error) => answer.words[0] = error as u64,
            },
        }
        reply.send(&answer)
    }

    fn open(&mut self, [packets, doorbell, payer, terms]: [Handle; 4]) -> Result<(usize, Signal)> {
        let (packets, terms) = (Memory::adopt(packets), Memory::adopt(terms));
        let (doorbell, payer) = (Signal::adopt(doorbell), Budget::adopt(payer));
        let (mut spec, mut rules) = (PortSpec::default(), Vec::new());
        terms.read(0, spec.as_mut_bytes())?;
        rules.try_reserve_exact(spec.rule_count as usize).or(Err(Error::NoMemory))?;
        rules.resize(spec.rule_count as usize, Rule::default());
        terms.read(size_of::<PortSpec>() as u64, rules.as_mut_bytes())?;
        let number = self.switch.next_number();
        let own_doorbell = Signal::new(&self.port, &payer, number as u64)?;
        Domain::reserve_handles(CALL_HANDLES)?;
        let client = Client { space: self.space, packets, mapped_at: None, doorbell, payer };
        self.switch.open(&spec, rules, client).and(Ok((number, own_doorbell)))
    }
}
