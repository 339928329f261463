//! Signals and their Ports; calls through Gates to Endpoints.

use bulkhead_abi::call::{Call, Handle, Message};

use crate::handle::{capability, create, optional};
use crate::raw::{address_of, call, harmless, query};
use crate::{Budget, Capability, Result};

capability! {
    /// Where a thread waits for Signals.
    Port
}
capability! {
    /// A doorbell on a Port.
    Signal
}
capability! {
    /// Where a server receives calls.
    Endpoint
}
capability! {
    /// A way in to an Endpoint.
    Gate
}
capability! {
    /// A caller that waits for its answer. Dropping this fails the call.
    Reply
}

impl Port {
    pub fn new(budget: &Budget) -> Result<Self> {
        create(Call::PortCreate, [budget.0])
    }

    /// Returns the key of a raised Signal.
    pub fn wait(&self, deadline: u64) -> Result<u64> {
        harmless(Call::PortWait, [self.0, deadline])
    }
}

impl Signal {
    pub fn new(port: &Port, budget: &Budget, key: u64) -> Result<Self> {
        create(Call::SignalCreate, [port.0, budget.0, key])
    }

    pub fn raise(&self) {
        // This fails only when the other side has stopped listening.
        let _ = harmless(Call::SignalRaise, [self.0]);
    }

    pub fn revoke(&self) -> Result<()> {
        harmless(Call::HandleRevoke, [self.0]).map(drop)
    }
}

impl Endpoint {
    pub fn new(budget: &Budget, on_call: Option<&Signal>) -> Result<Self> {
        create(Call::EndpointCreate, [budget.0, optional(on_call)])
    }

    /// The caller must [adopt](Capability::adopt) each handle in the message.
    pub fn receive(&self, deadline: u64) -> Result<(Message, Reply)> {
        let (reply, message) = query(Call::EndpointReceive, |message| [self.0, message, deadline])?;
        Ok((message, Reply::adopt(Handle(reply))))
    }
}

impl Gate {
    pub fn new(endpoint: &Endpoint, budget: &Budget, badge: u64) -> Result<Self> {
        create(Call::GateCreate, [endpoint.0, budget.0, badge])
    }

    /// The caller must [adopt](Capability::adopt) each handle in the reply.
    pub fn call(&self, mut message: Message) -> Result<Message> {
        // SAFETY: only the message is written, and any bytes are one.
        unsafe { call(Call::GateCall, [self.0, &raw mut message as u64]) }?;
        Ok(message)
    }
}

impl Reply {
    pub fn send(self, message: &Message) -> Result<()> {
        harmless(Call::ReplySend, [self.0, address_of(message)])?;
        core::mem::forget(self);
        Ok(())
    }
}
