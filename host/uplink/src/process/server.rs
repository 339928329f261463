//! The event loop: orders, and frames on their way to the member that they concern.

use std::collections::HashMap;
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use bulkhead_abi::network::MAX_FRAME;
use bulkhead_packet::{Headers, Ip};
use rustix::event::epoll::EventFlags;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};

use super::directory::{Directory, Network, Resident};
use super::member::Member;
use super::node::{Node, OUR_MAC};
use super::quota::{Descriptors, Owner};
use super::reactor::{Id, Reactor, Token};
use super::tap::{self, Tap};
use super::wire::ethernet::{self, Arp, Frame};
use super::{Context, control};
use crate::orders::Order;

/// How many frames are read from one device before the others get a turn.
const BATCH: usize = 64;
/// More than the link can hold.
const ALL_FRAMES: usize = 8192;

pub struct Server {
    context: Context,
    orders: UnixStream,
    descriptors: Descriptors,
    members: HashMap<Id, Member>,
    /// Those that have been given something to do since the last wait.
    stirred: Vec<Id>,
    buffer: Box<[u8]>,
    has_begun: bool,
}

impl Server {
    pub fn new(orders: UnixStream, link: OwnedFd, descriptors: usize) -> io::Result<Self> {
        let mut reactor = Reactor::new()?;
        reactor.watch(&orders, Token::Orders)?;
        Ok(Server {
            context: Context { reactor, node: Node::new(link), directory: Directory::default() },
            orders,
            descriptors: Descriptors::new(descriptors),
            members: HashMap::new(),
            stirred: Vec::new(),
            buffer: vec![0; crate::tap::OFFLOAD_HEADER + MAX_FRAME].into(),
            has_begun: false,
        })
    }

    pub fn run(mut self) -> io::Result<()> {
        let mut woken = Vec::new();
        loop {
            match self.context.node.is_full() {
                true => self.wait_for_the_link(&mut woken)?,
                false => self.context.reactor.wait(&mut woken)?,
            }
            for (token, flags) in woken.drain(..) {
                match token {
                    Token::Orders => match control::receive(&self.orders)? {
                        Some((order, descriptor)) => self.obey(order, descriptor)?,
                        None => return Ok(()),
                    },
                    Token::Link => self.read_link(BATCH)?,
                    Token::Tap(network) => self.read_tap(network),
                    Token::Member(id, part) => {
                        let Some(member) = self.members.get_mut(&id) else { continue };
                        member.wake(&mut self.context, part, flags, &mut self.buffer);
                        self.stirred.push(id);
                    }
                }
            }
            self.settle();
        }
    }

    /// The host's sockets and all alarms are left alone meanwhile, so nothing piles up.
    fn wait_for_the_link(&mut self, woken: &mut Vec<(Token, EventFlags)>) -> io::Result<()> {
        let Context { node, reactor, .. } = &mut self.context;
        let listens = self.has_begun && !node.is_choked();
        let wanted = if listens { PollFlags::IN | PollFlags::OUT } else { PollFlags::OUT };
        let mut files = [PollFd::new(node, wanted), PollFd::new(&self.orders, PollFlags::IN)];
        retry_on_intr(|| poll(&mut files, None))?;
        for (file, token) in files.iter().zip([Token::Link, Token::Orders]) {
            if file.revents().intersects(!PollFlags::OUT) {
                woken.push((token, EventFlags::IN));
            }
        }
        reactor.read_clock();
        node.flush();
        Ok(())
    }

    /// Once for many frames, so that one acknowledgement and one write serve them all.
    fn settle(&mut self) {
        self.stirred.dedup();
        for id in self.stirred.drain(..) {
            let Some(member) = self.members.get_mut(&id) else { continue };
            member.settle(&mut self.context);
            if member.is_finished() {
                self.members.remove(&id);
            }
        }
    }

    fn read_link(&mut self, count: usize) -> io::Result<()> {
        for _ in 0..count {
            let Some(length) = self.context.node.receive(&mut self.buffer)? else { break };
            self.take_frame(length);
        }
        Ok(())
    }

    fn take_frame(&mut self, length: usize) -> Option<()> {
        let Context { directory, node, .. } = &mut self.context;
        let frame = Frame::parse(&mut self.buffer[..length])?;
        let sender = directory.resident(Ip::v4(ethernet::member_of(frame.from)?))?;
        if frame.kind == ethernet::ARP {
            // The switch never asks, but an ordinary guest in its place does.
            let arp = Arp::parse(frame.payload)?;
            if arp.is_request && directory.resident(Ip::v4(arp.target.1)).is_none() {
                node.send(frame.from, ethernet::ARP, &arp.answer(OUR_MAC).to_bytes());
            }
            return Some(());
        }
        let segment_size = u16::from_be_bytes([frame.to[4], frame.to[5]]);
        let packet = frame.packet()?;
        let headers = Headers::parse(packet, packet.len())?;
        let id = sender.station.has(headers.source.ip).then_some(sender.id)?;
        self.members.get_mut(&id)?.send(&mut self.context, &headers, packet, segment_size);
        self.stirred.push(id);
        Some(())
    }

    fn read_tap(&mut self, network: u32) {
        for _ in 0..BATCH {
            let Some(tap) = tap::of(&mut self.context.directory, network) else { return };
            let length = match rustix::io::read(&*tap, &mut *self.buffer) {
                Ok(length) => length,
                Err(Errno::AGAIN) => return,
                // The interface has been deleted.
                Err(_) => return self.context.reactor.unwatch(tap),
            };
            if let Some((id, news)) =
                tap::receive(&mut self.context, network, &mut self.buffer[..length])
                && let Some(member) = self.members.get_mut(&id)
            {
                member.learn(&mut self.context, news);
            }
        }
    }

    fn obey(&mut self, order: Order, descriptor: Option<OwnedFd>) -> io::Result<()> {
        let Context { reactor, directory, node } = &mut self.context;
        match order {
            Order::Begin => {
                reactor.watch(node, Token::Link)?;
                self.has_begun = true;
            }
            Order::HostNames(names) => directory.set_host_names(names),
            Order::AddNetwork(crate::Network { number, subnets, .. }) => {
                self.remove_network(number);
                self.context.directory.networks.insert(number, Network { subnets, tap: None });
            }
            Order::AttachTap { network: number, wiring } => {
                let device = descriptor.ok_or(Errno::MFILE)?;
                let network = directory.networks.get_mut(&number).ok_or(Errno::NOENT)?;
                // A tap that has been deleted cannot be watched, and is merely silent.
                let _ = reactor.watch(&device, Token::Tap(number));
                network.tap = Some(Tap::new(device, &network.subnets, wiring));
            }
            Order::RemoveNetwork(number) => self.remove_network(number),
            Order::AddMember(member) => self.add_member(member)?,
            Order::Publish { member, protocol, port } => {
                let socket = descriptor.ok_or(Errno::MFILE)?;
                let id = directory.resident(Ip::v4(member)).ok_or(Errno::NOENT)?.id;
                let member = self.members.get_mut(&id).ok_or(Errno::NOENT)?;
                member.publish(reactor, socket, protocol, port)?;
            }
            Order::RemoveMember(address) => self.remove_member(address)?,
        }
        control::acknowledge(&self.orders)
    }

    fn remove_network(&mut self, number: u32) {
        let network = self.context.directory.networks.remove(&number);
        if let Some(tap) = network.and_then(|network| network.tap) {
            self.context.reactor.unwatch(&tap);
        }
    }

    fn add_member(&mut self, order: crate::Member) -> io::Result<()> {
        let resident = Resident::new(self.context.reactor.new_id(), &order);
        for ip in resident.addresses() {
            let Some(id) = self.context.directory.resident(ip).map(|old| old.id) else { continue };
            self.catch_up()?;
            if let Some(old) = self.members.get_mut(&id) {
                old.forget(&mut self.context);
                self.stirred.push(id);
            }
        }
        let owner = (self.members.values().find_map(|old| old.successor(&resident)))
            .unwrap_or_else(|| Owner::new(resident.id, resident.v4, self.descriptors.clone()));
        self.members.insert(resident.id, Member::new(&resident, order, owner));
        self.context.directory.add(resident);
        Ok(())
    }

    fn remove_member(&mut self, address: Ipv4Addr) -> io::Result<()> {
        // A last answer from a published UDP port needs the socket that is about to close.
        self.catch_up()?;
        let id = self.context.directory.resident(Ip::v4(address)).map(|resident| resident.id);
        if let Some(member) = id.and_then(|id| self.members.get_mut(&id)) {
            member.leave(&mut self.context);
        }
        Ok(())
    }

    /// Takes the frames that were sent before an order.
    fn catch_up(&mut self) -> io::Result<()> {
        let can = self.has_begun && !self.context.node.is_choked();
        self.read_link(if can { ALL_FRAMES } else { 0 })
    }
}
