//! Open files that have been sent and not yet received.
//!
//! A Unix socket can be sent to itself, or two to each other, and then closed. Nothing could ever read
//! them, so they are found and emptied. No other kind of file holds open files.

use alloc::collections::BTreeMap;
use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::mem::take;

use bulkhead_base::{Errno, Mutex, Result};
use bulkhead_socket::Socket;
use bulkhead_vfs::{Caller, OpenFile};

use crate::socket::UnixSocket;

/// While it is locked, no file leaves a parcel. So a file that only parcels hold stays that way.
static FLIGHT: Mutex<Flight> = Mutex::new(Flight {
    files: 0,
    sockets: BTreeMap::new(),
    dropped: Vec::new(),
    is_dropping: false,
});

struct Flight {
    files: usize,
    /// By the address of the open file.
    sockets: BTreeMap<usize, Passenger>,
    /// Closing one of these may drop further parcels, so one loop closes them all, and none recurses.
    dropped: Vec<Arc<OpenFile>>,
    is_dropping: bool,
}

struct Passenger {
    file: Weak<OpenFile>,
    socket: Arc<UnixSocket>,
    /// How many times it is in parcels.
    seats: usize,
}

pub struct Parcel(Vec<Arc<OpenFile>>);

fn unix_socket(file: &OpenFile) -> Option<&UnixSocket> {
    Socket::of(file).ok()?.protocol_as()
}

fn key(file: &Arc<OpenFile>) -> usize {
    Arc::as_ptr(file).addr()
}

impl Parcel {
    // GAP: Linux counts each user's files apart, and this counts the whole compartment's.
    pub fn wrap(caller: &Caller, files: Vec<Arc<OpenFile>>) -> Result<Arc<Self>> {
        let is_crowded = || FLIGHT.lock().files > caller.owner.descriptor_limit() as usize;
        if is_crowded() {
            collect_garbage();
            if is_crowded() {
                return Err(Errno::ETOOMANYREFS);
            }
        }
        let mut flight = FLIGHT.lock();
        flight.files += files.len();
        for (file, socket) in files.iter().filter_map(|file| Some((file, unix_socket(file)?))) {
            let board =
                || Passenger { file: Arc::downgrade(file), socket: socket.shared(), seats: 0 };
            flight.sockets.entry(key(file)).or_insert_with(board).seats += 1;
        }
        Ok(Arc::new(Self(files)))
    }

    pub fn contents(&self) -> Vec<Arc<OpenFile>> {
        let _flight = FLIGHT.lock();
        self.0.clone()
    }
}

impl Drop for Parcel {
    fn drop(&mut self) {
        let mut flight = FLIGHT.lock();
        flight.files -= self.0.len();
        for file in self.0.extract_if(.., |file| unix_socket(file).is_some()) {
            if let Some(passenger) = flight.sockets.get_mut(&key(&file)) {
                passenger.seats -= 1;
                if passenger.seats == 0 {
                    flight.sockets.remove(&key(&file));
                }
            }
            flight.dropped.push(file);
        }
        if core::mem::replace(&mut flight.is_dropping, true) {
            return;
        }
        while let Some(file) = flight.dropped.pop() {
            drop(flight);
            drop(file);
            flight = FLIGHT.lock();
        }
        flight.is_dropping = false;
    }
}

/// A socket that only parcels hold.
struct Suspect<'a> {
    /// It and the connections in its backlog.
    inboxes: Vec<Arc<UnixSocket>>,
    /// The files in those inboxes.
    holds: Vec<usize>,
    passenger: &'a Passenger,
}

impl<'a> Suspect<'a> {
    fn new(passenger: &'a Passenger) -> Self {
        let mut inboxes: Vec<_> = passenger.socket.state.lock().backlog.iter().cloned().collect();
        inboxes.push(passenger.socket.clone());
        let mut holds = Vec::new();
        for socket in &inboxes {
            let state = socket.state.lock();
            let parcels = state.inbox.iter().flat_map(|message| &message.enclosures.parcel);
            holds.extend(parcels.flat_map(|parcel| &parcel.0).map(key));
        }
        Self { inboxes, holds, passenger }
    }
}

/// As on Linux, it runs when any Unix socket is closed.
pub fn collect_garbage() {
    let flight = FLIGHT.lock();
    if flight.sockets.is_empty() || flight.is_dropping {
        return;
    }
    let unheld = flight.sockets.iter().filter(|(_, it)| it.file.strong_count() == it.seats);
    let mut suspects: BTreeMap<_, _> = unheld.map(|(&key, it)| (key, Suspect::new(it))).collect();
    let mut seats_among_suspects = BTreeMap::new();
    for &held in suspects.values().flat_map(|suspect| &suspect.holds) {
        *seats_among_suspects.entry(held).or_insert(0) += 1;
    }
    // One with a seat anywhere else can still be received, and then so can all that it holds.
    let has_other_seat = |(key, suspect): &(&usize, &Suspect)| {
        seats_among_suspects.get(key) != Some(&suspect.passenger.seats)
    };
    let mut reachable: Vec<_> =
        suspects.iter().filter(has_other_seat).map(|(&key, _)| key).collect();
    while let Some(key) = reachable.pop() {
        reachable.extend(suspects.remove(&key).into_iter().flat_map(|suspect| suspect.holds));
    }
    let inboxes = suspects.values().flat_map(|suspect| &suspect.inboxes);
    let garbage: Vec<_> = inboxes.map(|socket| take(&mut socket.state.lock().inbox)).collect();
    drop(suspects);
    drop(flight);
    drop(garbage);
}
