//! Asking the name servers in turn, until one answers.

use std::net::SocketAddr;
use std::rc::Rc;

use rustix::io::Errno;
use rustix::net::SocketType;
use simple_dns::rdata::RData;
use simple_dns::{Name, Packet, RCODE, ResourceRecord, TYPE};

use super::Asker;
use super::exchange::{Exchange, is_answer_to};
use super::query::{self, HEADER, Query};
use crate::process::quota::Owner;
use crate::process::reactor::{Alarm, Reactor, SECOND, Time, Token, random};
use crate::process::wire::set_word;

/// Short enough for a second server to be heard within the five seconds that a C library waits.
const PATIENCE: Time = 2 * SECOND;
/// The last server has no other waiting on it.
const LAST_PATIENCE: Time = 10 * SECOND;
const MAX_ALIASES: usize = 16;

pub enum Outcome {
    Message(Vec<u8>),
    Records(RCODE, Vec<ResourceRecord<'static>>),
}

/// The aliases that have led from the member's name to the one that is being asked about.
struct Chain {
    name: Name<'static>,
    kind: u16,
    records: Vec<ResourceRecord<'static>>,
}

pub struct Lookup {
    query: Vec<u8>,
    question_end: usize,
    /// `None` if the answer is only to be relayed.
    chain: Option<Chain>,
    /// Whether a truncated answer is to be asked for again over TCP.
    wants_all: bool,
    servers: Vec<SocketAddr>,
    server: usize,
    transport: SocketType,
    exchange: Option<(Exchange, Time)>,
    alarm: Alarm,
}

impl Lookup {
    pub fn relay(query: &Query, message: &[u8], servers: Vec<SocketAddr>) -> Self {
        Lookup {
            query: message.to_vec(),
            question_end: HEADER + query.question_length(),
            chain: None,
            wants_all: matches!(query.asker, Asker::Stream(_)),
            servers,
            server: 0,
            transport: SocketType::DGRAM,
            exchange: None,
            alarm: Alarm::default(),
        }
    }

    pub fn afresh(query: &Query, servers: Vec<SocketAddr>) -> Self {
        let name = Name::new_unchecked(query.name.as_deref().unwrap_or_default()).into_owned();
        let message = query::compose(name.as_bytes(), query.kind);
        let chain = Some(Chain { name, kind: query.kind, records: Vec::new() });
        Lookup { chain, wants_all: true, ..Self::relay(query, &message, servers) }
    }

    /// `buffer` is not needed the first time.
    pub fn advance(
        &mut self,
        reactor: &mut Reactor,
        owner: &Rc<Owner>,
        token: Token,
        buffer: &mut [u8],
    ) -> Option<Outcome> {
        let mut outcome = self.listen(reactor.now, buffer);
        while outcome.is_none() && self.exchange.is_none() {
            let Some(&server) = self.servers.get(self.server) else {
                outcome = Some(Outcome::Records(RCODE::ServerFailure, Vec::new()));
                break;
            };
            let is_last = self.server + 1 == self.servers.len();
            let deadline = reactor.now + if is_last { LAST_PATIENCE } else { PATIENCE };
            set_word(&mut self.query, 0, random() as u16);
            match Exchange::begin(reactor, owner, token, (server, self.transport), &self.query) {
                Ok(exchange) => self.exchange = Some((exchange, deadline)),
                Err(_) => self.try_next_server(),
            }
        }
        match &self.exchange {
            Some((_, deadline)) => reactor.wake_by(*deadline, &mut self.alarm, token),
            None => reactor.cancel(&mut self.alarm, token),
        }
        outcome
    }

    fn try_next_server(&mut self) {
        (self.server, self.transport, self.exchange) = (self.server + 1, SocketType::DGRAM, None);
    }

    fn listen(&mut self, now: Time, buffer: &mut [u8]) -> Option<Outcome> {
        let (exchange, deadline) = self.exchange.as_mut()?;
        let is_tcp = exchange.is_tcp();
        match exchange.receive(buffer) {
            Ok(message) if is_answer_to(&self.query[..self.question_end], &message) => {
                self.exchange = None;
                return self.judge(message, is_tcp);
            }
            Ok(_) if !is_tcp && now < *deadline => {}
            Err(Errno::AGAIN) if now < *deadline => {}
            _ => self.try_next_server(),
        }
        None
    }

    fn judge(&mut self, message: Vec<u8>, is_tcp: bool) -> Option<Outcome> {
        let (is_truncated, code) = (message[2] & 2 != 0, RCODE::from(u16::from(message[3] & 15)));
        if is_truncated && self.wants_all && !is_tcp {
            self.transport = SocketType::STREAM;
            return None;
        }
        let is_useful = matches!(code, RCODE::NoError | RCODE::NameError);
        let Some(chain) = &mut self.chain else {
            if is_useful || self.server + 1 == self.servers.len() {
                return Some(Outcome::Message(message));
            }
            self.try_next_server();
            return None;
        };
        let packet = Packet::parse(&message).ok().filter(|_| is_useful);
        match packet.and_then(|packet| chain.follow(&packet.answers)) {
            Some(true) if code == RCODE::NoError => {
                self.query = query::compose(chain.name.as_bytes(), chain.kind);
                self.question_end = self.query.len();
            }
            Some(_) => return Some(Outcome::Records(code, std::mem::take(&mut chain.records))),
            None => self.try_next_server(),
        }
        None
    }
}

impl Chain {
    /// Keeps the records that bear on the name, and no others. Says whether they end in an alias
    /// that must be asked about in its turn. `None` if there are too many aliases.
    fn follow(&mut self, answers: &[ResourceRecord]) -> Option<bool> {
        let (wanted, before) = (TYPE::from(self.kind), self.records.len());
        loop {
            let name = self.name.clone();
            let own = answers.iter().filter(|record| is_same(&record.name, &name));
            let mut found = own.clone().filter(|it| it.rdata.type_code() == wanted).peekable();
            if found.peek().is_some() {
                self.records.extend(found.map(|record| record.clone().into_owned()));
                return Some(false);
            }
            let alias = own.into_iter().find_map(|record| match &record.rdata {
                RData::CNAME(target) => Some((record, &target.0)),
                _ => None,
            });
            let Some((record, target)) = alias else { return Some(self.records.len() > before) };
            if self.records.len() == MAX_ALIASES {
                return None;
            }
            self.records.push(record.clone().into_owned());
            self.name = target.clone().into_owned();
        }
    }
}

fn is_same(one: &Name, other: &Name) -> bool {
    let lower = <[u8]>::to_ascii_lowercase;
    one.as_bytes().map(lower).eq(other.as_bytes().map(lower))
}
