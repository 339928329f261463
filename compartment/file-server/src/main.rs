//! Serves one volume to the compartments that mount it. Only they need to trust it, and it trusts none
//! of them. [`bulkhead_abi::storage`] has its side of the bargain.

#![cfg_attr(target_os = "none", no_std, no_main)]

extern crate alloc;

mod clients;
mod clock;
mod voice;

use core::convert::Infallible;

use bulkhead_abi::call::{Handle, NEVER};
use bulkhead_abi::channel::TABLE_CHANGED_KEY;
use bulkhead_abi::storage::DISK;
use bulkhead_disk::Session;
use bulkhead_task::system::Runtime;
use bulkhead_task::{
    Capability, Domain, Grants, Memory, Node, Port, Result, Space, session_entries,
};
use bulkhead_volume::Server;

use crate::clients::{Clients, SPARE_HANDLES};
use crate::clock::Clock;

bulkhead_task::entry!(serve, Grants);

#[cfg_attr(target_os = "none", global_allocator)]
static RUNTIME: Runtime = Runtime::new("file-server");

/// A change that nobody synchronises becomes durable after this long.
const COMMIT_DELAY: u64 = 5_000_000_000;
const CALLS_IN_A_ROW: u32 = 16;

fn serve(grants: Grants) -> ! {
    let space: Space = grants.take("space");
    // The node's log is not for tenants.
    RUNTIME.start(&space, Node::adopt(Handle::NONE));
    voice::start(grants);
    let Err(error) = run(grants, &space);
    panic!("the file server cannot go on: {error:?}")
}

fn run(grants: Grants, space: &Space) -> Result<Infallible> {
    let (port, table, clock): (Port, Memory, Memory) =
        (grants.take("port"), grants.take("sessions"), grants.take("clock"));
    let disk = loop {
        match session_entries(&table).find(|entry| entry.name == DISK && entry.session != 0) {
            Some(entry) => break Session::open(space, &entry)?,
            None => _ = port.wait(NEVER)?,
        }
    };
    let server = Server::open(disk).unwrap_or_else(|error| voice::give_up(&error));
    voice::announce();

    Domain::reserve_handles(SPARE_HANDLES)?;
    let mut clients = Clients::new(server, grants.take("clients"), table);
    let (mut clock, mut commit_at, mut has_complained) = (Clock::new(clock)?, NEVER, false);
    loop {
        // Busy clients must not keep it from looking at its Port.
        let mut answered = 0;
        while answered < CALLS_IN_A_ROW && clients.answer_call(clock.realtime()?)? {
            answered += 1;
        }
        let (server, now) = (&mut clients.server, clock.monotonic());
        if now >= commit_at {
            // The failure is kept.
            let _ = server.commit();
        }
        let is_due = server.is_dirty() && server.failure().is_none() && now < commit_at;
        commit_at = if is_due { commit_at.min(now + COMMIT_DELAY) } else { NEVER };
        if let Some(failure) = server.failure().filter(|_| !has_complained) {
            voice::say(format_args!("{failure}"));
            has_complained = true;
        }
        let deadline = if answered == CALLS_IN_A_ROW { 0 } else { commit_at };
        if port.wait(deadline) == Ok(TABLE_CHANGED_KEY) {
            clients.dismiss_the_departed();
        }
    }
}
