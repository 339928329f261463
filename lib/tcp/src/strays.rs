//! Segments that belong to no connection.

use alloc::collections::VecDeque;

use crate::segment::Bare;
use crate::{Connection, End, Link, Phase, Route, Segment, Storage};

const REMEMBERED: usize = 256;

/// In place of TIME-WAIT: the last acknowledgements of the latest connections to close in good order.
/// Their ports are free at once, and it is left to random sequence numbers to keep old segments out of
/// new connections.
#[derive(Default)]
pub struct Strays {
    closed: VecDeque<(Route, Bare)>,
}

impl Strays {
    /// For a connection that is about to be forgotten.
    pub fn remember(&mut self, connection: &Connection<impl Storage>) {
        if connection.phase() == Phase::Over(End::Closed) {
            self.closed.truncate(REMEMBERED - 1);
            connection
                .farewell()
                .inspect(|&last| self.closed.push_front((connection.route(), last)));
        }
    }

    pub fn answer(&self, segment: &Segment, link: &mut impl Link) {
        let is_old = |last: &Bare| last.acknowledged != Some(segment.tcp.seq_number());
        match self.closed.iter().find(|closed| closed.0 == segment.route && !segment.tcp.syn()) {
            Some((route, last)) if is_old(last) && !segment.tcp.rst() => {
                _ = last.send(*route, link)
            }
            Some(_) => {}
            None => segment.refuse(link),
        }
    }
}
