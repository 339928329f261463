//! Calls on Ports, Signals, Endpoints and Gates.

use bulkhead_kernel_abi::call::{Error, Handle, MESSAGE_HANDLES, Message, NEVER, Rights};

use crate::objects::{Body, Capability, Endpoint, Gate, Inbox, Parcel, Port, Queue, Signal};
use crate::pages::Ref;
use crate::{Result, require};

pub fn revoke(body: &Body, handle: u64) -> Result<u64> {
    match body.domain().handles.lock().look(Handle(handle), Rights::MANAGE)?.0 {
        Capability::Gate(gate) => gate.revoke(),
        Capability::Signal(signal) => signal.revoke(),
        _ => return Err(Error::WrongKind.into()),
    }
    Ok(0)
}

pub fn create_port(body: &Body, budget: u64) -> Result<u64> {
    body.install(Port::new(&body.get(budget, Rights::WRITE)?)?)
}

pub fn wait(body: &mut Body, port: u64, deadline: u64) -> Result<u64> {
    let port: Ref<Port> = body.get(port, Rights::MANAGE)?;
    port.take_or_wait(&body.thread, deadline)?
        .ok_or_else(|| body.block(Queue::Port(port), deadline))
}

pub fn create_signal(body: &Body, port: u64, budget: u64, key: u64) -> Result<u64> {
    body.install(Signal::new(
        body.get(port, Rights::MANAGE)?,
        &body.get(budget, Rights::WRITE)?,
        key,
    )?)
}

pub fn raise(body: &Body, signal: u64) -> Result<u64> {
    body.get::<Signal>(signal, Rights::WRITE)?.raise().map(|()| 0)
}

pub fn create_endpoint(body: &Body, budget: u64, signal: u64) -> Result<u64> {
    let on_call = body.get_optional(signal, Rights::WRITE)?;
    body.install(Endpoint::new(&body.get(budget, super::TO_DIVIDE)?, on_call)?)
}

pub fn create_gate(body: &Body, endpoint: u64, budget: u64, badge: u64) -> Result<u64> {
    let endpoint: Ref<Endpoint> = body.get(endpoint, Rights::MANAGE)?;
    body.install(Gate::new(&endpoint, &body.get(budget, Rights::WRITE)?, badge)?)
}

/// Writes a message that cannot be fetched again. The buffer was written just before, so this fails
/// only if the receiver's own threads have since taken it away.
fn deliver(body: &mut Body, address: u64, message: &Message) -> Result<u64> {
    body.write(address, message).map_err(|_| {
        body.eviction = None;
        Error::BadAddress.into()
    })
}

pub fn receive(body: &mut Body, endpoint: u64, address: u64, deadline: u64) -> Result<u64> {
    let endpoint: Ref<Endpoint> = body.get(endpoint, Rights::MANAGE)?;
    body.write(address, &Message::default())?;
    let mut handles = body.thread.domain.handles.lock();
    handles.has_room_for(MESSAGE_HANDLES as u32 + 1)?;
    let Some((parcel, badge, reply)) = endpoint.take_or_wait(&body.thread, deadline)? else {
        drop(handles);
        return Err(body.block(Queue::Inbox(endpoint.0.clone()), deadline));
    };
    let message = parcel.unpack(badge, &mut handles)?;
    let reply = handles.insert(Capability::Reply(reply), Rights::WRITE)?;
    drop(handles);
    deliver(body, address, &message)?;
    Ok(reply.0)
}

pub fn call(body: &mut Body, gate: u64, address: u64) -> Result<u64> {
    let gate: Ref<Gate> = body.get(gate, Rights::WRITE)?;
    let message: Message = body.read(address)?;
    body.write(address, &message)?;
    let parcel = Parcel::pack(&message, &mut body.domain().handles.lock())?;
    Gate::send(&gate, &body.thread, parcel)?;
    Err(body.block(Queue::Reply(gate.inbox.clone()), NEVER))
}

pub fn collect_answer(body: &mut Body, inbox: Ref<Inbox>) -> Result<u64> {
    let parcel =
        body.thread.collect_answer()?.ok_or_else(|| body.block(Queue::Reply(inbox), NEVER))?;
    let message = parcel.unpack(0, &mut body.domain().handles.lock())?;
    deliver(body, body.context.registers.rsi, &message)
}

pub fn reply(body: &mut Body, reply: u64, address: u64) -> Result<u64> {
    let message: Message = body.read(address)?;
    let mut handles = body.domain().handles.lock();
    let is_reply = matches!(handles.look(Handle(reply), Rights::WRITE)?.0, Capability::Reply(_));
    require(is_reply, Error::WrongKind)?;
    let parcel = Parcel::pack(&message, &mut handles)?;
    if let Capability::Reply(reply) = handles.remove(Handle(reply))? {
        reply.send(parcel);
    }
    Ok(0)
}
