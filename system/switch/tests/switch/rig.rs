//! Ports that the test drives, and a clock that it moves.

use std::cell::Cell;
use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ptr::NonNull;
use std::rc::Rc;

use bulkhead_abi::network::{LINK_PREFIX, PAIR_SIZE, PortSpec, Record, Rule};
use bulkhead_packet::{ICMP_V4, ICMP_V6, Ip, TCP, UDP};
use bulkhead_packet_ring::{Pair, Side};
pub use bulkhead_switch::UPLINK;
use bulkhead_switch::{Switch, Wire};
use bulkhead_task::{Error, Result};

pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1000 * MILLISECOND;
pub const LINK: usize = 14;
pub const SYN: u8 = 0x02;
pub const ACK: u8 = 0x10;
/// For documentation (RFC 5737).
pub const WORLD: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));

#[repr(align(4096))]
#[derive(Clone)]
struct Page(#[expect(dead_code)] Cell<[u8; 4096]>);

pub struct Shared {
    pages: Vec<Page>,
    pub is_poor: Cell<bool>,
    pub maps: Cell<u32>,
    pub rings: Cell<u32>,
    pub bills: Cell<u32>,
}

impl Shared {
    fn start(&self) -> NonNull<u8> {
        NonNull::from(&self.pages[..]).cast()
    }

    fn pair(&self, side: Side) -> Pair {
        // SAFETY: the pages are zeroed and aligned, and each holder of a pair holds `self` too.
        unsafe { Pair::at(self.start(), side) }
    }

    /// As a hostile port could.
    pub fn scribble(&self, offset: usize, word: u32) {
        assert!(offset < PAIR_SIZE as usize);
        // SAFETY: it lies within the pages, to which there is no reference but through cells.
        unsafe { self.start().add(offset & !3).cast().write_volatile(word) }
    }
}

pub struct TestWire(Rc<Shared>);

impl Wire for TestWire {
    fn map(&mut self) -> Result<Pair> {
        self.0.maps.update(|count| count + 1);
        if self.0.is_poor.get() { Err(Error::NoMemory) } else { Ok(self.0.pair(Side::Switch)) }
    }

    fn ring(&self) {
        self.0.rings.update(|count| count + 1);
    }

    fn bill(&self) {
        self.0.bills.update(|count| count + 1);
    }
}

pub struct Rig {
    pub switch: Switch<TestWire>,
    pub clients: Vec<(Pair, Rc<Shared>)>,
    pub now: u64,
    opened: u32,
}

pub fn v4(port: usize) -> IpAddr {
    Ipv4Addr::from_bits(0x0a58_0000 + port as u32).into()
}

pub fn v6(port: usize) -> IpAddr {
    Ipv6Addr::from_bits((0xfd00 << 112) + port as u128).into()
}

pub fn spec(port: usize, network: u32) -> PortSpec {
    let v4 = octets(v4(port)).try_into().unwrap();
    PortSpec { v4, v6: Ip::from(v6(port)).octets(), network, ..PortSpec::default() }
}

pub fn rule(address: IpAddr, port: u16) -> Rule {
    let address = Ip::from(address).octets();
    Rule { address, prefix: 128, protocol: 0, first_port: port, last_port: port }
}

impl Rig {
    /// Ports from 1 on, in these networks.
    pub fn new(networks: &[u32]) -> Self {
        let mut rig =
            Rig { switch: Switch::default(), clients: Vec::new(), now: SECOND, opened: 0 };
        rig.open(PortSpec::default(), &[]).unwrap();
        for (port, &network) in (1..).zip(networks) {
            rig.open(spec(port, network), &[]).unwrap();
        }
        rig
    }

    pub fn open(&mut self, spec: PortSpec, rules: &[Rule]) -> Result<usize> {
        let shared = Rc::new(Shared {
            pages: vec![Page(Cell::new([0; 4096])); PAIR_SIZE as usize / 4096],
            is_poor: Cell::new(false),
            maps: Cell::new(0),
            rings: Cell::new(0),
            bills: Cell::new(0),
        });
        let number = (0..).find(|&number| self.switch.wire(number).is_none()).unwrap();
        self.opened += 1;
        self.switch.open(
            (number, self.opened - 1),
            &spec,
            rules.to_vec(),
            TestWire(shared.clone()),
        )?;
        let client = (shared.pair(Side::Client), shared);
        self.clients.splice(number..(number + 1).min(self.clients.len()), [client]);
        Ok(number)
    }

    pub fn shared(&self, port: usize) -> &Shared {
        &self.clients[port].1
    }

    /// False if the port's own ring is full.
    pub fn queue(&mut self, port: usize, packet: &[u8]) -> bool {
        self.queue_record(port, Record { length: packet.len() as u32, ..Record::default() }, packet)
    }

    pub fn queue_record(&mut self, port: usize, record: Record, packet: &[u8]) -> bool {
        let sender = &mut self.clients[port].0.sender;
        let pushed = sender.push(record, |mut room| {
            room.write(0, packet);
            Ok::<_, Infallible>(())
        });
        if sender.publish() {
            self.switch.rung(port);
        }
        pushed.is_some()
    }

    pub fn send(&mut self, port: usize, packet: &[u8]) {
        assert!(self.queue(port, packet));
        self.settle();
    }

    /// Sends until the port's own ring stays full, or `most` have gone. Returns how many did.
    pub fn flood(&mut self, port: usize, packet: &[u8], most: usize) -> usize {
        let mut send = || self.queue(port, packet) || (self.settle(), self.queue(port, packet)).1;
        let count = (0..most).take_while(|_| send()).count();
        self.settle();
        count
    }

    pub fn settle(&mut self) {
        assert!((0..100_000).any(|_| self.switch.step(self.now) > self.now), "the switch spins");
    }

    pub fn wait(&mut self, time: u64) {
        self.now += time;
        self.settle();
    }

    pub fn take(&mut self, port: usize, most: usize) -> Vec<(Record, Vec<u8>)> {
        let (receiver, mut taken) = (&mut self.clients[port].0.receiver, Vec::new());
        while taken.len() < most && !receiver.is_empty_and_wait() {
            let popped = receiver.pop_if(|packet| {
                let mut bytes = vec![0; packet.record().length as usize];
                packet.read(0, &mut bytes);
                taken.push((packet.record(), bytes));
                true
            });
            assert_eq!(popped, Ok(Some(true)));
        }
        if receiver.release() {
            self.switch.rung(port);
        }
        self.settle();
        taken
    }

    /// Until nothing more comes.
    pub fn drain(&mut self, port: usize) -> Vec<Vec<u8>> {
        let batches = std::iter::repeat_with(|| self.take(port, usize::MAX));
        batches.take_while(|batch| !batch.is_empty()).flatten().map(|taken| taken.1).collect()
    }

    /// Sends a packet, and says where it came out. `None` if it was refused.
    pub fn route(&mut self, port: usize, packet: &[u8]) -> Option<usize> {
        self.send(port, packet);
        let arrivals = (0..self.clients.len()).flat_map(|at| {
            self.take(at, usize::MAX).into_iter().map(move |(record, bytes)| (at, record, bytes))
        });
        let [(at, record, bytes)] = &arrivals.collect::<Vec<_>>()[..] else {
            panic!("it did not come out exactly once");
        };
        if record.refused != 0 {
            assert_eq!((*at, &bytes[..]), (port, &packet[..packet.len().min(64)]));
            return None;
        }
        let bare = |at, bytes: &[u8]| bytes[if at == UPLINK { LINK } else { 0 }..].to_vec();
        assert_eq!(bare(*at, bytes), bare(port, packet));
        Some(*at)
    }

    pub fn assert_dropped(&mut self, port: usize, packet: &[u8]) {
        self.send(port, packet);
        (0..self.clients.len()).for_each(|at| assert_eq!(self.take(at, 1), []));
    }
}

fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}

fn packet(from: IpAddr, to: IpAddr, protocol: u8, payload: &[u8]) -> Vec<u8> {
    let [high, low] = (payload.len() as u16 + if from.is_ipv4() { 20 } else { 0 }).to_be_bytes();
    let start: &[u8] = match from {
        IpAddr::V4(_) => &[0x45, 0, high, low, 0, 0, 0x40, 0, 64, protocol, 0, 0],
        IpAddr::V6(_) => &[0x60, 0, 0, 0, high, low, protocol, 64],
    };
    [start, &octets(from), &octets(to), payload].concat()
}

pub fn udp(from: (IpAddr, u16), to: (IpAddr, u16), data: &[u8]) -> Vec<u8> {
    let header = [from.1, to.1, data.len() as u16 + 8, 0].map(u16::to_be_bytes);
    packet(from.0, to.0, UDP, &[header.as_flattened(), data].concat())
}

pub fn tcp(from: (IpAddr, u16), to: (IpAddr, u16), flags: u8) -> Vec<u8> {
    let header = [from.1, to.1, 0, 0, 0, 0, 0x5000 | u16::from(flags), 0, 0, 0];
    packet(from.0, to.0, TCP, header.map(u16::to_be_bytes).as_flattened())
}

pub fn icmp(from: IpAddr, to: IpAddr, kind: u8, identifier: u8) -> Vec<u8> {
    let protocol = if from.is_ipv4() { ICMP_V4 } else { ICMP_V6 };
    packet(from, to, protocol, &[kind, 0, 0, 0, 0, identifier, 0, 0])
}

/// A datagram from one port, of that length in all.
pub fn datagram(from: usize, to: IpAddr, length: usize) -> Vec<u8> {
    udp((v4(from), 1000), (to, 2000), &vec![from as u8; length - 28])
}

/// As the host sends it.
pub fn frame(port: usize, kind: u16, contents: &[u8]) -> Vec<u8> {
    [&LINK_PREFIX[..], &octets(v4(port)), &[0; 6], &kind.to_be_bytes(), contents].concat()
}
