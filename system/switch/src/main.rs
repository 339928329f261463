//! The switch as a task: its control gate, and the handles behind each port.
//!
//! It can be killed at any time. A packet leaves its sender's ring only once its copy has been
//! published, or is held back by a rate. So a successor may repeat some, and loses only those.

#![cfg_attr(target_os = "none", no_std, no_main)]

extern crate alloc;

mod journal;

use alloc::vec::Vec;
use core::convert::Infallible;

use bulkhead_abi::boot::TscScale;
use bulkhead_abi::call::{HEADROOM, MESSAGE_HANDLES, Message, NEVER, Rights};
use bulkhead_abi::layout::FIRST_STACK;
use bulkhead_abi::network::{CONTROL_KEY, PAIR_SIZE, PortSpec, Rule, SwitchRequest};
use bulkhead_packet_ring::{Pair, Side};
use bulkhead_switch::{Lesson, Switch, Wire};
use bulkhead_task::{
    Budget, Capability, Domain, Endpoint, Error, Grants, Memory, Port, Result, Signal, Space,
    nanoseconds,
};
use zerocopy::IntoBytes;

bulkhead_task::entry!(serve, Grants);
bulkhead_task::system_task!("switch");

/// A call's handles, and its reply's. There must always be room for them, if only to refuse it.
const CALL_HANDLES: usize = MESSAGE_HANDLES + 1;

/// Committed at the start: the ports' tables may fill the Budget, and a fault would then end the switch.
const STACK_SIZE: u64 = 32 << 10;

struct Client<'a> {
    space: &'a Space,
    packets: Memory,
    mapped_at: Option<u64>,
    doorbell: Signal,
    payer: Budget,
    terms: Memory,
}

impl Wire for Client<'_> {
    fn map(&mut self) -> Result<Pair> {
        // A packet must not take the memory that the personality needs to go on.
        let (owed, usage) = (PAIR_SIZE - self.packets.info()?.committed, self.payer.usage()?);
        if owed > 0 && usage.memory + owed + HEADROOM > usage.limit {
            return Err(Error::NoMemory);
        }
        let (mut pair, address) = Pair::map(self.space, &self.packets, Side::Switch)?;
        pair.sender.resume();
        pair.receiver.resume();
        self.mapped_at = Some(address);
        Ok(pair)
    }

    fn ring(&self) {
        self.doorbell.raise();
    }

    fn bill(&self) {
        Budget::bill(Some(&self.payer));
    }

    fn note(&mut self, lesson: Lesson) {
        journal::add(&self.terms, lesson);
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
        while self.answer_call(NEVER)? != SwitchRequest::Run {}
        self.resume()?;
        loop {
            let served = match self.port.wait(self.switch.step(nanoseconds(scale))) {
                // The supervisor makes one call at a time, and each raises the Signal.
                Ok(CONTROL_KEY) => self.answer_call(0).map(drop),
                number => number.map(|number| self.switch.rung(number as usize)),
            };
            if served != Err(Error::TimedOut) {
                served?;
            }
        }
    }

    fn answer_call(&mut self, deadline: u64) -> Result<SwitchRequest> {
        let (message, reply) = self.control.receive(deadline)?;
        let request = SwitchRequest::from_number(message.words[0]).ok_or(Error::BadArgument)?;
        let mut answer = Message::default();
        match request {
            SwitchRequest::Run => {}
            SwitchRequest::Close => self.switch.close(message.words[1] as usize),
            SwitchRequest::Open => {
                answer.words[0] = self.open(&message).err().map_or(0, |it| it as u64)
            }
        }
        reply.send(&answer).and(Ok(request))
    }

    fn open(&mut self, Message { words, handles, .. }: &Message) -> Result<()> {
        let ([packets, doorbell, payer, terms], number) = (*handles, words[1] as usize);
        let (packets, terms) = (Memory::adopt(packets), Memory::adopt(terms));
        let (doorbell, payer) = (Signal::adopt(doorbell), Budget::adopt(payer));
        let (spec, mut rules) = (journal::read::<PortSpec>(&terms, 0)?, Vec::new());
        rules.try_reserve_exact(spec.rule_count as usize).or(Err(Error::NoMemory))?;
        rules.resize(spec.rule_count as usize, Rule::default());
        terms.read(size_of::<PortSpec>() as u64, rules.as_mut_bytes())?;
        Domain::reserve_handles(CALL_HANDLES)?;
        let client = Client { space: self.space, packets, mapped_at: None, doorbell, payer, terms };
        self.switch.open((number, words[2] as u32), &spec, rules, client)
    }

    /// Only once all ports are open, since what they have learnt may take all the memory that is left.
    fn resume(&mut self) -> Result<()> {
        for number in 0..self.switch.port_limit() {
            let Some(client) = self.switch.wire(number) else { continue };
            if client.packets.info()?.committed > 0 {
                let terms = client.terms.duplicate(Rights::READ)?;
                journal::lessons(&terms).for_each(|lesson| self.switch.recall(number, lesson));
                // An earlier switch may have taken its doorbell, and not answered it.
                self.switch.rung(number);
            }
        }
        Ok(())
    }
}
