//! The resolver, as one member sees it.
//!
//! What is not known here is asked of the host's name servers. An unconfined member's query and its
//! answer pass as they are. For a confined member both are written afresh, and the query holds
//! nothing but a listed name and a type.

mod exchange;
mod local;
mod lookup;
mod query;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::rc::Rc;

use bulkhead_abi::network::Rule;
use bulkhead_packet::{Endpoint, Ip};
use simple_dns::rdata::RData;
use simple_dns::{RCODE, ResourceRecord};

use self::lookup::{Lookup, Outcome};
use self::query::Query;
use super::Context;
use super::directory::{self, canonical};
use super::quota::Owner;
use super::reactor::{Id, Part};
use crate::AllowedName;

pub const PORT: u16 = 53;
pub const LONGEST_QUERY: usize = 1232;

const MAX_LOOKUPS: usize = 512;
/// More would push the addresses of other names out of a member's policy.
const MAX_ADMITTED: usize = 128;

#[derive(Clone, Copy)]
pub enum Asker {
    Datagram { from: Endpoint, to: Endpoint },
    Stream(Id),
}

pub struct Answer {
    pub asker: Asker,
    /// Empty if what was asked was no query at all.
    pub message: Vec<u8>,
    pub admitted: Vec<Rule>,
}

pub struct Resolver {
    owner: Rc<Owner>,
    network: u32,
    /// `None` if the member is not confined.
    allowed: Option<Vec<AllowedName>>,
    own_servers: Vec<SocketAddr>,
    lookups: HashMap<Id, (Query, Lookup)>,
}

impl Resolver {
    pub fn new(owner: Rc<Owner>, member: &crate::Member) -> Self {
        let tidy = |old: &AllowedName| AllowedName { name: canonical(&old.name), ..*old };
        let allowed = member.allowed_names.iter().map(tidy).collect();
        let own_servers = member.name_servers.iter().copied().map(directory::as_the_host_sees);
        Resolver {
            owner,
            network: member.spec.network,
            allowed: (member.spec.confined != 0).then_some(allowed),
            own_servers: own_servers.collect(),
            lookups: HashMap::new(),
        }
    }

    pub fn clear(&mut self) {
        self.lookups.clear();
    }

    /// Without an answer now, one will come from [`wake`](Self::wake).
    pub fn ask(&mut self, cx: &mut Context, asker: Asker, message: &[u8]) -> Option<Answer> {
        let query = match Query::parse(asker, message) {
            Ok(query) => query,
            Err(message) => return Some(Answer { asker, message, admitted: Vec::new() }),
        };
        if let Some(records) = local::fixed(&query) {
            let message = query.reply(RCODE::NoError, records);
            return Some(Answer { asker, message, admitted: Vec::new() });
        }
        if self.allowed.is_some() && self.listings(&query).next().is_none() {
            return Some(self.conclude(&query, RCODE::NameError, Vec::new()));
        }
        let uses_hosts = self.own_servers.is_empty();
        if let Some((code, records)) = local::find(&cx.directory, self.network, uses_hosts, &query)
        {
            return Some(self.conclude(&query, code, records));
        }
        if self.lookups.len() >= MAX_LOOKUPS {
            return Some(self.conclude(&query, RCODE::ServerFailure, Vec::new()));
        }
        let servers = if uses_hosts { &cx.directory.name_servers } else { &self.own_servers };
        let lookup = match self.allowed {
            Some(_) => Lookup::afresh(&query, servers.clone()),
            None => Lookup::relay(&query, message, servers.clone()),
        };
        let id = cx.reactor.new_id();
        self.lookups.insert(id, (query, lookup));
        self.wake(cx, id, &mut [])
    }

    pub fn wake(&mut self, cx: &mut Context, id: Id, buffer: &mut [u8]) -> Option<Answer> {
        let token = self.owner.token(Part::Lookup(id));
        let (_, lookup) = self.lookups.get_mut(&id)?;
        let outcome = lookup.advance(&mut cx.reactor, &self.owner, token, buffer)?;
        let (query, _) = self.lookups.remove(&id)?;
        Some(match outcome {
            Outcome::Records(code, mut records) => {
                // Whoever keeps a listed name has no say in which neighbours are open.
                records.retain(|it| !address_in(it).is_some_and(|ip| cx.directory.is_private(ip)));
                self.conclude(&query, code, records)
            }
            Outcome::Message(mut message) => {
                message[..2].copy_from_slice(&query.id.to_be_bytes());
                Answer { asker: query.asker, message, admitted: Vec::new() }
            }
        })
    }

    fn listings(&self, query: &Query) -> impl Iterator<Item = &AllowedName> {
        let covers = |listed: &&AllowedName| {
            query.name.as_deref().is_some_and(|name| match listed.name.strip_prefix('*') {
                Some("") => true,
                Some(suffix) => suffix.starts_with('.') && name.ends_with(suffix),
                None => name == listed.name,
            })
        };
        self.allowed.iter().flatten().filter(covers)
    }

    /// An address that there is no room to admit is left out of the answer too.
    fn conclude(&self, query: &Query, code: RCODE, mut records: Vec<ResourceRecord>) -> Answer {
        let mut admitted = Vec::new();
        records.retain(|record| {
            let Some(address) = address_in(record) else { return true };
            let has_room = admitted.len() < MAX_ADMITTED;
            let rule = |&AllowedName { protocol, first_port, last_port, .. }: &AllowedName| Rule {
                address: address.octets(),
                prefix: 128,
                protocol,
                first_port,
                last_port,
            };
            admitted.extend(self.listings(query).map(rule).take(MAX_ADMITTED * has_room as usize));
            has_room
        });
        Answer { asker: query.asker, message: query.reply(code, records), admitted }
    }
}

fn address_in(record: &ResourceRecord) -> Option<Ip> {
    match &record.rdata {
        RData::A(a) => Some(Ip::v4(a.address.into())),
        RData::AAAA(aaaa) => Some(Ip(aaaa.address)),
        _ => None,
    }
}
