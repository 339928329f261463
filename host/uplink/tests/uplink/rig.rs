//! A network process, its daemon's handle, and the node's end of its link.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::unix::net::UnixDatagram;
use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;

use bulkhead_abi::network::{HOST_V4, HOST_V6, MAX_FRAME, PortSpec, Rule, SERVICE_V4};
use bulkhead_packet::Ip;
use bulkhead_uplink::{Done, Link, Member, Network, Protocol, Published, Subnet, Uplink};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::packets::{self, Frame};

pub const PATIENCE: Duration = Duration::from_secs(20);
pub const PROGRAM: &str = env!("CARGO_BIN_EXE_uplink-standalone");

/// A member's network, and its number there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Who(pub u8, pub u8);

pub const ALICE: Who = Who(0, 10);
pub const BOB: Who = Who(0, 11);

impl Who {
    pub fn v4(self) -> Ipv4Addr {
        Ipv4Addr::new(10, 87, self.0, self.1)
    }

    pub fn v6(self) -> Ipv6Addr {
        Ipv6Addr::new(0xfd62, 0x756c, 0x6b00, self.0.into(), 0, 0, 0, self.1.into())
    }

    /// Its address of the same version as `peer`.
    pub fn facing(self, peer: SocketAddr, port: u16) -> SocketAddr {
        SocketAddr::new(if peer.is_ipv4() { self.v4().into() } else { self.v6().into() }, port)
    }

    pub fn mac(self) -> [u8; 6] {
        [0x02, 0x42, 10, 87, self.0, self.1]
    }

    pub fn member(self) -> Member {
        let (v4, v6, network) = (self.v4().octets(), self.v6().octets(), self.0.into());
        Member { spec: PortSpec { v4, v6, network, ..PortSpec::default() }, ..Member::default() }
    }

    /// May reach the host's loopback.
    pub fn trusted(self) -> Member {
        let rule =
            |ip: Ip| Rule { address: ip.octets(), prefix: 128, last_port: !0, ..Rule::default() };
        Member { rules: vec![rule(Ip::v4(HOST_V4)), rule(Ip::v6(HOST_V6))], ..self.member() }
    }
}

pub fn network(number: u8) -> Network {
    let v4 = Subnet { address: Who(number, 0).v4().into(), prefix: 24 };
    let v6 = Subnet { address: Who(number, 0).v6().into(), prefix: 64 };
    Network { number: number.into(), subnets: vec![v4, v6], tap: None }
}

/// What a member calls an address on the host's loopback.
pub fn via_host(address: SocketAddr) -> SocketAddr {
    SocketAddr::new(if address.is_ipv4() { HOST_V4.into() } else { HOST_V6.into() }, address.port())
}

pub fn udp_socket(address: &str) -> (UdpSocket, SocketAddr) {
    let socket = UdpSocket::bind(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

pub fn publishing(who: Who, protocol: Protocol, port: u16) -> (Member, SocketAddr) {
    let published = Published::bind(protocol, "127.0.0.1:0".parse().unwrap(), port).unwrap();
    let address = published.host_address().unwrap();
    (Member { published: vec![published], ..who.member() }, address)
}

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap()
}

pub fn wait(done: Done) -> Result<(), bulkhead_uplink::Failed> {
    runtime().block_on(done)
}

pub struct Rig {
    pub uplink: Uplink,
    pub log: mpsc::Receiver<String>,
    link: UnixDatagram,
}

impl Rig {
    pub fn new(members: impl IntoIterator<Item = Member>) -> Self {
        let rig = Self::running(PROGRAM, &["serve"]);
        (0..3).for_each(|number| wait(rig.uplink.add_network(network(number))).unwrap());
        members.into_iter().for_each(|member| wait(rig.uplink.add_member(member)).unwrap());
        rig
    }

    pub fn running(program: &'static str, arguments: &'static [&str]) -> Self {
        let (Link { node, host }, (lines, log)) = (Link::new().unwrap(), mpsc::channel());
        let command = move || {
            let mut command = Command::new(program);
            command.args(arguments);
            command
        };
        let (handle, handed) = mpsc::channel();
        std::thread::spawn(move || {
            let (uplink, keeper) =
                Uplink::new(host, command, |line| _ = lines.send(line.to_owned()));
            handle.send(uplink).unwrap();
            runtime().block_on(keeper);
        });
        let link = UnixDatagram::from(node);
        link.set_nonblocking(false).unwrap();
        link.set_write_timeout(Some(PATIENCE)).unwrap();
        Rig { uplink: handed.recv().unwrap(), log, link }
    }

    /// Of the next process that the log tells of.
    pub fn pid(&self) -> i32 {
        let lines = std::iter::repeat_with(|| self.log.recv_timeout(PATIENCE).unwrap());
        { lines }
            .find_map(|line| line.strip_prefix("the network process is ")?.parse().ok())
            .unwrap()
    }

    pub fn send_frame(&self, frame: &[u8]) {
        self.link.send(frame).unwrap();
    }

    pub fn send(&self, who: Who, packet: &[u8]) {
        self.send_frame(&packets::frame([2, 0x43, 0, 0, 0, 0], who.mac(), packet));
    }

    /// `false` if the link has no room for it.
    pub fn offer(&self, who: Who, packet: &[u8]) -> bool {
        let frame = packets::frame([2, 0x43, 0, 0, 0, 0], who.mac(), packet);
        rustix::net::send(&self.link, &frame, rustix::net::SendFlags::DONTWAIT).is_ok()
    }

    pub fn send_udp(&self, who: Who, to: SocketAddr, payload: &[u8]) {
        self.send(who, &packets::udp(who.facing(to, 5000), to, payload));
    }

    pub fn receive_within(&self, time: Duration) -> Option<Frame> {
        let time = Timespec::try_from(time).unwrap();
        match poll(&mut [PollFd::new(&self.link, PollFlags::IN)], Some(&time)) {
            Ok(0) => return None,
            Err(error) if error.kind() == ErrorKind::Interrupted => return None,
            other => other.unwrap(),
        };
        let mut bytes = vec![0; MAX_FRAME];
        let length = self.link.recv(&mut bytes).unwrap();
        Some(Frame::checked(&bytes[..length]))
    }

    pub fn receive(&self) -> Frame {
        self.receive_within(PATIENCE).expect("no frame came")
    }

    /// All frames up to the answer to a ping, and so all that the frames before it led to at once.
    pub fn drain(&self, who: Who) -> Vec<Frame> {
        self.send(who, &packets::ping(who.v4().into(), SERVICE_V4.into(), 0xbeef, b"drained"));
        let frames = std::iter::repeat_with(|| self.receive());
        frames.take_while(|frame| !frame.packet.ends_with(b"drained")).collect()
    }
}
