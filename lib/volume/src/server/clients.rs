//! What clients hold: lookups, handles and claims.

use alloc::collections::{BTreeMap, BTreeSet};

use linux_raw_sys::errno::{EBADF, ENFILE, ENOMEM};

use crate::error::{Fault, require};

/// For one client, and for all together.
const MAX_LOOKUPS: (usize, usize) = (1 << 16, 1 << 20);
const MAX_HANDLES: (usize, usize) = (1 << 14, 1 << 18);

#[derive(Default)]
struct Client {
    is_read_only: bool,
    lookups: usize,
    handles: usize,
}

#[derive(Clone, Copy)]
pub struct Handle {
    pub client: u32,
    pub node: u64,
    pub is_writable: bool,
    /// Where the last read ended.
    pub read_end: u64,
}

#[derive(Default)]
pub struct Clients {
    clients: BTreeMap<u32, Client>,
    /// By node and client.
    lookups: BTreeMap<(u64, u32), u64>,
    handles: BTreeMap<u64, Handle>,
    /// Nodes, with their handles.
    opened: BTreeSet<(u64, u64)>,
    /// By node and handle: whose it is, and whether it is writable.
    claims: BTreeMap<(u64, u64), (u32, bool)>,
    last_handle: u64,
}

impl Clients {
    pub fn add(&mut self, client: u32, is_read_only: bool) {
        self.clients.insert(client, Client { is_read_only, ..Client::default() });
    }

    /// Says whether there was such a client.
    pub fn remove(&mut self, client: u32) -> bool {
        if self.clients.remove(&client).is_none() {
            return false;
        }
        self.lookups.retain(|&(_, holder), _| holder != client);
        for (number, handle) in self.handles.extract_if(.., |_, handle| handle.client == client) {
            self.opened.remove(&(handle.node, number));
            self.claims.remove(&(handle.node, number));
        }
        true
    }

    pub fn is_read_only(&self, client: u32) -> Option<bool> {
        self.clients.get(&client).map(|client| client.is_read_only)
    }

    fn client(&mut self, client: u32) -> &mut Client {
        self.clients.entry(client).or_default()
    }

    /// `node` is zero for one that is yet to be made.
    pub fn check_lookup(&mut self, client: u32, node: u64) -> Result<(), Fault> {
        let has_room =
            self.client(client).lookups < MAX_LOOKUPS.0 && self.lookups.len() < MAX_LOOKUPS.1;
        require(has_room || self.lookups.contains_key(&(node, client)), ENOMEM)
    }

    pub fn add_lookup(&mut self, client: u32, node: u64) {
        let count = self.lookups.entry((node, client)).or_default();
        *count += 1;
        if *count == 1 {
            self.client(client).lookups += 1;
        }
    }

    pub fn forget(&mut self, client: u32, node: u64, forgotten: u64) {
        let Some(count) = self.lookups.get_mut(&(node, client)) else { return };
        *count = count.saturating_sub(forgotten);
        if *count == 0 {
            self.lookups.remove(&(node, client));
            self.client(client).lookups -= 1;
        }
    }

    pub fn check_handle(&mut self, client: u32) -> Result<(), Fault> {
        let has_room = self.client(client).handles < MAX_HANDLES.0;
        require(has_room && self.handles.len() < MAX_HANDLES.1, ENFILE)
    }

    pub fn add_handle(&mut self, client: u32, node: u64, is_writable: bool) -> u64 {
        self.client(client).handles += 1;
        self.last_handle += 1;
        self.handles.insert(self.last_handle, Handle { client, node, is_writable, read_end: 0 });
        self.opened.insert((node, self.last_handle));
        self.last_handle
    }

    pub fn handle(&mut self, client: u32, number: u64) -> Result<&mut Handle, Fault> {
        let handle = self.handles.get_mut(&number).filter(|handle| handle.client == client);
        handle.ok_or(Fault::Refused(EBADF))
    }

    /// Gives back the handle's node.
    pub fn release(&mut self, client: u32, number: u64) -> Result<u64, Fault> {
        let node = self.handle(client, number)?.node;
        self.handles.remove(&number);
        self.opened.remove(&(node, number));
        self.claims.remove(&(node, number));
        self.client(client).handles -= 1;
        Ok(node)
    }

    pub fn handles_of(&self, node: u64) -> impl Iterator<Item = &Handle> {
        let numbers = self.opened.range((node, 0)..=(node, u64::MAX));
        numbers.filter_map(|(_, number)| self.handles.get(number))
    }

    pub fn is_held(&self, node: u64) -> bool {
        self.lookups.range((node, 0)..=(node, u32::MAX)).next().is_some()
            || self.handles_of(node).next().is_some()
    }

    pub fn add_claim(&mut self, client: u32, node: u64, handle: u64, is_writable: bool) {
        self.claims.entry((node, handle)).or_insert((client, false)).1 |= is_writable;
    }

    /// Whether another client's claim keeps this one from reading the node, or from writing it.
    pub fn is_barred(&self, client: u32, node: u64, would_write: bool) -> bool {
        let mut claims = self.claims.range((node, 0)..=(node, u64::MAX));
        claims.any(|(_, &(holder, is_writable))| holder != client && (is_writable || would_write))
    }
}
