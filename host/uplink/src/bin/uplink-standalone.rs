//! The network process for one ordinary guest, with no node: the benchmark gives Linux the same
//! uplink by it.

use std::error::Error;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::{Command, ExitCode};

use bulkhead_abi::network::{HOST_V4, PortSpec, Rule};
use bulkhead_packet::Ip;
use bulkhead_uplink::{Link, Member, Network, Protocol, Published, Uplink};
use rustix::io::{FdFlags, fcntl_setfd};

const USAGE: &str = "\
usage: uplink-standalone ADDRESS [HOST_PORT:PORT[/udp]]... -- COMMAND...

Runs COMMAND, a QEMU, with the value for its -netdev in place of the argument {netdev}. The guest's
device needs netdev=uplink, and for its MAC 02:42 and the four bytes of ADDRESS. The guest has NAT,
and reaches the host's loopback at 10.87.0.1. The ports are published on 127.0.0.1.";

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let outcome = match arguments == ["serve"] {
        true => bulkhead_uplink::serve().map(|()| ExitCode::SUCCESS).map_err(Into::into),
        false => run(&arguments),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("{error}");
        ExitCode::FAILURE
    })
}

#[tokio::main(flavor = "current_thread")]
async fn run(arguments: &[String]) -> Result<ExitCode, Box<dyn Error>> {
    let mut halves = arguments.splitn(2, |argument| argument == "--");
    let (Some([address, ports @ ..]), Some([program, rest @ ..])) = (halves.next(), halves.next())
    else {
        return Err(USAGE.into());
    };
    let address: Ipv4Addr = address.parse().map_err(|_| USAGE)?;
    let host = Ip::v4(HOST_V4).octets();
    let member = Member {
        spec: PortSpec { v4: address.octets(), ..PortSpec::default() },
        rules: vec![Rule { address: host, prefix: 128, last_port: u16::MAX, ..Rule::default() }],
        published: ports.iter().map(|port| publish(port)).collect::<Result<_, _>>()?,
        ..Member::default()
    };

    let link = Link::new()?;
    let (netdev, this_program) = (link.netdev(), std::env::current_exe()?);
    let serve = || {
        let mut command = Command::new(&this_program);
        command.arg("serve");
        command
    };
    let (uplink, keeper) = Uplink::new(link.host, serve, |line| eprintln!("{line}"));
    let guest = async {
        uplink.add_network(Network::default()).await?;
        uplink.add_member(member).await?;
        fcntl_setfd(&link.node, FdFlags::empty())?;
        let rest = rest.iter().map(|argument| argument.replace("{netdev}", &netdev));
        let status = tokio::process::Command::new(program).args(rest).status().await?;
        Ok(ExitCode::from(status.code().unwrap_or(1) as u8))
    };
    tokio::select! {
        outcome = guest => outcome,
        () = keeper => unreachable!("the handle is still held"),
    }
}

fn publish(argument: &str) -> Result<Published, Box<dyn Error>> {
    let (ports, protocol) = match argument.strip_suffix("/udp") {
        Some(ports) => (ports, Protocol::Udp),
        None => (argument, Protocol::Tcp),
    };
    let parse = |(host, guest): (&str, &str)| Some((host.parse().ok()?, guest.parse().ok()?));
    let (host, guest) = ports.split_once(':').and_then(parse).ok_or(USAGE)?;
    let host = SocketAddr::from((Ipv4Addr::LOCALHOST, host));
    Published::bind(protocol, host, guest).map_err(|error| format!("{host}: {error}").into())
}
