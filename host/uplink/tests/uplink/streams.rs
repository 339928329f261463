//! TCP through NAT and through published ports.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use bulkhead_abi::network::SERVICE_V4;
use bulkhead_packet::Ip;
use bulkhead_tcp::{End, Phase};
use bulkhead_uplink::{Member, Protocol, Published};
use rustix::net::sockopt;

use crate::guest::{Guest, Program};
use crate::packets::pattern;
use crate::rig::{ALICE, BOB, PATIENCE, Rig, network, publishing, via_host, wait};

pub fn listen(address: &str) -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind(address).unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

pub fn echo(listener: TcpListener, count: usize) {
    thread::spawn(move || {
        for stream in listener.incoming().take(count).flatten() {
            thread::spawn(move || std::io::copy(&mut &stream, &mut &stream));
        }
    });
}

pub fn all_are_over(programs: &[Program]) -> bool {
    programs.iter().all(Program::is_over)
}

fn all_are_open(programs: &[Program]) -> bool {
    !programs.is_empty() && programs.iter().all(|program| program.phase() == Phase::Open)
}

/// The host's end of the guest's next connection.
fn open(guest: &mut Guest) -> TcpStream {
    let (listener, address) = listen("127.0.0.1:0");
    guest.connect(via_host(address), b"");
    guest.run_until(all_are_open);
    let stream = listener.accept().unwrap().0;
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

fn read_to_end(mut stream: &TcpStream) -> (Vec<u8>, Option<ErrorKind>) {
    let mut bytes = Vec::new();
    let error = stream.read_to_end(&mut bytes).err();
    (bytes, error.map(|error| error.kind()))
}

#[test]
fn eight_streams_of_each_version_come_back_whole() {
    let (rig, bytes) = (Rig::new([ALICE.trusted()]), pattern(600_000));
    let mut guest = Guest::new(&rig, ALICE);
    for (listener, address) in ["127.0.0.1:0", "[::1]:0"].map(listen) {
        echo(listener, 8);
        (0..8).for_each(|_| guest.connect(via_host(address), &bytes).finishes = true);
    }
    guest.run_until(all_are_over);
    for program in &guest.programs {
        assert_eq!(program.phase(), Phase::Over(End::Closed));
        assert!(program.received == bytes);
    }
}

#[test]
fn a_closed_port_refuses_the_syn() {
    let rig = Rig::new([ALICE.trusted()]);
    // Its port is taken, and not listened on.
    let (_listener, address) = listen("127.0.0.1:0");
    let client = TcpStream::connect(address).unwrap();
    let mut guest = Guest::new(&rig, ALICE);
    guest.connect(via_host(client.local_addr().unwrap()), b"");
    guest.connect((SERVICE_V4, 80).into(), b"");
    guest.run_until(all_are_over);
    assert!(guest.programs.iter().all(|program| program.phase() == Phase::Over(End::Refused)));
}

#[test]
fn the_host_may_finish_first_and_still_read() {
    let rig = Rig::new([ALICE.trusted()]);
    let mut guest = Guest::new(&rig, ALICE);
    let stream = open(&mut guest);
    stream.shutdown(Shutdown::Write).unwrap();
    guest.run_until(|programs| programs[0].connection.peer_has_finished());
    guest.programs[0].unwritten.extend(b"late");
    guest.programs[0].finishes = true;
    guest.run_until(all_are_over);
    assert_eq!(read_to_end(&stream), (b"late".to_vec(), None));
}

#[test]
fn a_reset_from_the_host_follows_its_last_bytes() {
    let rig = Rig::new([ALICE.trusted()]);
    let mut guest = Guest::new(&rig, ALICE);
    let mut stream = open(&mut guest);
    stream.write_all(b"last").unwrap();
    sockopt::set_socket_linger(&stream, Some(Duration::ZERO)).unwrap();
    drop(stream);
    guest.run_until(all_are_over);
    assert_eq!(guest.programs[0].phase(), Phase::Over(End::Reset));
    assert_eq!(guest.programs[0].received, b"last");
}

#[test]
fn a_reset_from_the_member_follows_its_last_bytes() {
    let rig = Rig::new([ALICE.trusted()]);
    let mut guest = Guest::new(&rig, ALICE);
    let stream = open(&mut guest);
    guest.programs[0].unwritten.extend(b"last");
    guest.run_until(|_| true);
    guest.programs[0].connection.abort();
    guest.run_until(|_| true);
    assert_eq!(read_to_end(&stream), (b"last".to_vec(), Some(ErrorKind::ConnectionReset)));
}

#[test]
fn little_is_in_flight_and_a_stalled_stream_holds_up_no_other() {
    let (rig, bytes) = (Rig::new([ALICE.trusted()]), pattern(500_000));
    let mut guest = Guest::new(&rig, ALICE);
    for mut stream in [(); 8].map(|()| open(&mut guest)) {
        let bytes = bytes.clone();
        thread::spawn(move || stream.write_all(&bytes));
    }
    let mut frames = vec![rig.receive()];
    let size = |frame: &crate::packets::Frame| frame.packet.len() - 40;
    while frames.iter().map(size).sum::<usize>() < 170 << 10 {
        frames.push(rig.receive());
    }
    frames.extend(rig.drain(ALICE));
    // What has been sent again counts once.
    let mut spans = std::collections::HashMap::new();
    for frame in &frames {
        let number = u32::from_be_bytes(frame.packet[24..28].try_into().unwrap());
        let (first, length) = spans.entry(frame.headers().destination).or_insert((number, 0));
        *length = (number.wrapping_sub(*first) as usize + size(frame)).max(*length);
    }
    assert!(spans.values().map(|span| span.1).sum::<usize>() <= 192 << 10);

    frames.into_iter().for_each(|frame| guest.take(frame));
    guest.programs[..4].iter_mut().for_each(|program| program.reads = false);
    guest.run_until(|programs| programs[4..].iter().all(|it| it.received.len() == bytes.len()));
    guest.programs.iter_mut().for_each(|program| program.reads = true);
    guest.run_until(|programs| programs.iter().all(|it| it.received.len() == bytes.len()));
    assert!(guest.programs.iter().all(|program| program.received == bytes));
}

#[test]
fn a_lost_segment_is_sent_again() {
    let rig = Rig::new([ALICE.trusted()]);
    let mut guest = Guest::new(&rig, ALICE);
    let mut stream = open(&mut guest);
    stream.write_all(b"once more").unwrap();
    assert!(rig.receive().packet.ends_with(b"once more"));
    guest.run_until(|programs| programs[0].received == b"once more");
}

#[test]
fn a_published_port_leads_to_the_member_until_it_is_removed() {
    let (member, address) = publishing(ALICE, Protocol::Tcp, 80);
    let rig = Rig::new([member]);
    let mut guest = Guest::new(&rig, ALICE);
    guest.listens_on = Some(80);
    let mut client = TcpStream::connect(address).unwrap();
    client.write_all(b"question").unwrap();
    guest.run_until(|programs| programs.first().is_some_and(|it| it.received == b"question"));
    assert_eq!(guest.programs[0].connection.route().remote.ip, Ip::v4(SERVICE_V4));

    let again = || Published::bind(Protocol::Tcp, address, 80).map(drop).map_err(|it| it.kind());
    assert_eq!(again(), Err(ErrorKind::AddrInUse));
    // The order overtakes the member's last frames.
    wait(rig.uplink.remove_member(ALICE.v4())).unwrap();
    guest.programs[0].unwritten.extend(b"answer");
    guest.run_until(|_| true);
    assert_eq!(read_to_end(&client), (b"answer".to_vec(), None));
    assert_eq!(again(), Ok(()));
}

#[test]
fn a_published_port_that_the_member_refuses_resets_its_client() {
    let (member, address) = publishing(ALICE, Protocol::Tcp, 80);
    let rig = Rig::new([member]);
    let client = TcpStream::connect(address).unwrap();
    Guest::new(&rig, ALICE).take(rig.receive());
    assert_eq!(read_to_end(&client).1, Some(ErrorKind::ConnectionReset));
}

#[test]
fn what_a_member_sent_outlives_it_and_its_successor_hears_nothing() {
    let rig = Rig::new([ALICE.trusted(), BOB.member()]);
    let mut guest = Guest::new(&rig, ALICE);
    let mut stream = open(&mut guest);
    // More than the host's sockets hold, so that some of it waits in the network process.
    let chunk = pattern(100_000);
    let mut count = 0;
    while guest.programs[0].connection.unsent() == 0 {
        guest.programs[0].unwritten.extend(&chunk);
        count += chunk.len();
        guest.run_until(|_| true);
        (0..2).flat_map(|_| rig.drain(BOB)).for_each(|frame| guest.take(frame));
        guest.run_until(|_| true);
    }
    let program = &guest.programs[0];
    let acknowledged = count - program.unwritten.len() - program.connection.unacknowledged();

    wait(rig.uplink.remove_member(ALICE.v4())).unwrap();
    wait(rig.uplink.add_member(ALICE.trusted())).unwrap();
    rig.drain(BOB);
    stream.write_all(b"for the one that has left").unwrap();
    let (bytes, _) = read_to_end(&stream);
    assert!(bytes.len() >= acknowledged, "{} of {acknowledged}", bytes.len());
    assert!(bytes.chunks(chunk.len()).all(|part| chunk.starts_with(part)));
    assert!(rig.drain(BOB).is_empty());
}

#[test]
fn what_a_member_leaves_behind_counts_against_its_next_run_alone() {
    // This leaves 40 for sockets, of which one member may have 30.
    const LIMITED: &str = "ulimit -n 168; exec \"$0\" serve";
    let rig = Rig::running("/bin/sh", &["-c", LIMITED, crate::rig::PROGRAM]);
    wait(rig.uplink.add_network(network(0))).unwrap();
    // Nothing is read, so the connections linger.
    let (listener, address) = listen("127.0.0.1:0");
    sockopt::set_socket_recv_buffer_size(&listener, 1).unwrap();
    let run = |name: &str, count| {
        let member = Member { names: vec![name.to_owned()], ..ALICE.trusted() };
        wait(rig.uplink.add_member(member)).unwrap();
        let mut guest = Guest::new(&rig, ALICE);
        (0..count).for_each(|_| _ = guest.connect(via_host(address), &[0; 10_000]));
        let is_settled = |it: &Program| {
            it.is_over() || it.unwritten.is_empty() && it.connection.is_all_acknowledged()
        };
        guest.run_until(|programs| programs.iter().all(is_settled));
        wait(rig.uplink.remove_member(ALICE.v4())).unwrap();
        guest.programs.iter().filter(|it| it.phase() == Phase::Open).count()
    };
    assert_eq!([run("greedy", 30), run("greedy", 1), run("another", 1)], [30, 0, 1]);
}
