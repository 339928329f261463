//! The stack of a clone. It has an address of its own, and no peer has heard of it.

use alloc::boxed::Box;

use bulkhead_abi::network::Interface;
use bulkhead_base::MutexGuard;
use bulkhead_packet::Ip;
use bulkhead_socket::INTERFACE;

use crate::stack::{STACK, Stack};
use crate::wires::ethernet_address;

/// While this lasts, nobody touches the rings of the compartment's port.
pub struct Held(MutexGuard<'static, Option<Box<Stack>>>);

/// For a snapshot.
pub fn hold() -> Held {
    let mut stack = STACK.lock();
    if let Some(stack) = stack.as_mut() {
        stack.streams.trim_for_good();
    }
    Held(stack)
}

impl Held {
    /// What was bound to the template's address is bound to the new one. Connections to other
    /// machines are reset, and those machines are told nothing: their peer is the original.
    pub fn renew(mut self, interface: Interface) {
        if INTERFACE.get().is_none() {
            return;
        }
        let addresses = || [true, false].map(ethernet_address);
        let old = addresses();
        INTERFACE.set(interface);
        let moves = old.into_iter().zip(addresses());
        let readdress = |ip: &mut Ip| {
            *ip =
                moves.clone().find(|(old, _)| *old == Some(*ip)).and_then(|it| it.1).unwrap_or(*ip)
        };
        if let Some(stack) = self.0.as_mut() {
            stack.wires.forget_ethernet();
            stack.streams.renew(&readdress);
            stack.mailboxes.renew(&readdress);
            stack.flush();
        }
    }
}
