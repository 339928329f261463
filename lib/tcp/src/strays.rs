//! Segments that belong to no connection.

use alloc::collections::VecDeque;

use crate::segment::Bare;
use crate::{Connection, End, Link, Phase, Route, Segment, Storage};

const REMEMBERED: usize = 256;
/// Two ends that remember different connections would otherwise answer each other for ever.
const MOST_ANSWERS: u8 = 64;

/// In place of TIME-WAIT: the last acknowledgements of the latest connections to close in good order.
/// Their ports are free at once, and it is left to random sequence numbers to keep old segments out of
/// new connections.
#[derive(Default)]
pub struct Strays {
    closed: VecDeque<Closed>,
}

struct Closed {
    route: Route,
    farewell: Bare,
    answers_left: u8,
}

impl Strays {
    /// For a connection that is about to be forgotten.
    pub fn remember(&mut self, connection: &Connection<impl Storage>) {
        if connection.phase() == Phase::Over(End::Closed) {
            self.closed.truncate(REMEMBERED - 1);
            let (route, answers_left) = (connection.route(), MOST_ANSWERS);
            if let Some(farewell) = connection.farewell() {
                self.closed.push_front(Closed { route, farewell, answers_left });
            }
        }
    }

    pub fn answer(&mut self, segment: &Segment, link: &mut impl Link) {
        let is_its =
            |closed: &&mut Closed| closed.route == segment.route && closed.answers_left > 0;
        let Some(closed) = self.closed.iter_mut().find(is_its).filter(|_| !segment.tcp.syn())
        else {
            return segment.refuse(link);
        };
        if closed.farewell.acknowledged != Some(segment.tcp.seq_number()) && !segment.tcp.rst() {
            closed.answers_left -= 1;
            closed.farewell.send(closed.route, link);
        }
    }
}
