//! The Lambda Runtime API: how a function's runtime fetches a call, and hands in its answer.
//!
//! It is served inside the compartment, so a function needs no network, and the host parses none of
//! its HTTP. The server has no thread, and never waits. It passes an answer on as that arrives.

#![cfg_attr(target_os = "none", no_std)]
#![forbid(unsafe_code)]

extern crate alloc;

mod body;
mod connection;
mod request;
mod turn;
mod wire;

use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_abi::launch::NoticeKind;
use bulkhead_base::{Result, Wake};
use bulkhead_socket::Protocol;
use bulkhead_vfs::Caller;
use linux_raw_sys::net::{AF_INET, IPPROTO_TCP, SOCK_STREAM, TCP_NODELAY};

use crate::connection::Connection;
use crate::turn::Turn;
use crate::wire::Wire;

/// 127.0.0.1:9001, as a `sockaddr_in`.
const ADDRESS: [u8; 16] = [AF_INET as u8, 0, 0x23, 0x29, 127, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0];
const BACKLOG: u32 = 128;

/// The way to the host. Waking it must lead to [`Server::attend`].
pub trait Host: Wake {
    /// Returns false if there is no room for it yet, and then wakes itself when there may be.
    fn tell(&self, kind: NoticeKind, body: &[u8]) -> bool;

    /// As in [`Answered`](bulkhead_abi::launch::Answered).
    fn written(&self) -> [u32; 2];
}

pub struct Server {
    caller: Caller,
    host: Arc<dyn Host>,
    listener: Arc<dyn Protocol>,
    connections: Vec<Connection>,
    turn: Turn,
}

impl Server {
    pub fn listen(caller: Caller, host: Arc<dyn Host>) -> Result<Self> {
        let listener = bulkhead_inet::open(&caller, AF_INET, SOCK_STREAM, 0)?;
        listener.set_option(IPPROTO_TCP as u32, TCP_NODELAY, &1i32.to_ne_bytes())?;
        listener.bind(&caller, &ADDRESS)?;
        listener.listen(&caller, BACKLOG)?;
        listener.common().readable.add(host.clone());
        Ok(Server { caller, host, listener, connections: Vec::new(), turn: Turn::default() })
    }

    /// `order` is an [`Invocation`](bulkhead_abi::launch::Invocation), and what follows that.
    pub fn invoke(&mut self, order: Vec<u8>) {
        self.turn.offer(order);
    }

    /// Goes on until it would have to wait. Returns whether the last call has been answered.
    pub fn attend(&mut self) -> bool {
        let Server { caller, host, listener, connections, turn } = self;
        while !listener.poll().is_empty()
            && let Ok((socket, _)) = listener.accept()
        {
            connections.push(Connection::new(Wire::new(socket, host.clone())));
        }
        connections.retain_mut(|connection| connection.attend(caller, turn, &**host));
        turn.is_over()
    }
}
