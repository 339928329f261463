//! The resolver, with a name server of the test's own behind it.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::sync::mpsc;
use std::thread;

use bulkhead_abi::network::{ADMIT, HOST_V4, Rule, SERVICE_V4, SERVICE_V6};
use bulkhead_packet::{Ip, UDP};
use bulkhead_uplink::{AllowedName, HostNames, Member};
use simple_dns::rdata::{CNAME, RData};
use simple_dns::{CLASS, Name, Packet, PacketFlag, Question, ResourceRecord, TYPE};
use zerocopy::IntoBytes;

use crate::guest::Guest;
use crate::namespace::{self, ip};
use crate::rig::{ALICE, Rig, Who, udp_socket, wait};
use crate::streams::all_are_over;

const A: u16 = 1;
const PTR: u16 = 12;
const AAAA: u16 = 28;

pub fn query(name: &str, kind: u16) -> Vec<u8> {
    let mut query = Packet::new_query(0x4242);
    let (name, kind) = (Name::new_unchecked(name), TYPE::from(kind).into());
    query.questions.push(Question::new(name, kind, CLASS::IN.into(), false));
    query.build_bytes_vec().unwrap()
}

/// Its code, and its answers.
fn summary(message: &[u8]) -> String {
    let reply = Packet::parse(message).unwrap();
    assert_eq!(reply.id(), 0x4242);
    let answers = reply.answers.iter().map(|record| match &record.rdata {
        RData::A(a) => format!(" {}", Ipv4Addr::from(a.address)),
        RData::AAAA(aaaa) => format!(" {}", std::net::Ipv6Addr::from(aaaa.address)),
        RData::CNAME(name) => format!(" {}", name.0),
        RData::PTR(name) => format!(" {}", name.0),
        other => panic!("{other:?}"),
    });
    format!("{:?}{}", reply.rcode(), answers.collect::<String>())
}

fn ask(rig: &Rig, who: Who, name: &str, kind: u16) -> String {
    rig.send_udp(who, (SERVICE_V4, 53).into(), &query(name, kind));
    summary(rig.receive().payload())
}

/// Like a server that does not recurse, it leaves an alias for the client to follow.
fn serve(query: &[u8], is_tcp: bool) -> Vec<u8> {
    let mut reply = Packet::parse(query).unwrap().into_reply();
    let name = reply.questions[0].qname.clone();
    let record = |name, data| ResourceRecord::new(name, CLASS::IN, 60, data);
    let address = |last| RData::A(Ipv4Addr::new(192, 0, 2, last).into());
    let alias = |target| RData::CNAME(CNAME(Name::new_unchecked(target)));
    reply.answers = match name.to_string().to_lowercase().as_str() {
        "www.example.com" => vec![record(name, alias("cdn.example.net"))],
        "sly.example.com" => vec![record(name, RData::A(Who(0, 9).v4().into()))],
        "loop.example.com" => vec![record(name, alias("loop.example.com"))],
        "cdn.example.net" => {
            vec![
                record(Name::new_unchecked("beside.the.point"), address(2)),
                record(name, address(1)),
            ]
        }
        "many.example.com" if is_tcp => {
            (0..100).map(|it| record(name.clone(), address(it))).collect()
        }
        "many.example.com" => {
            reply.set_flags(PacketFlag::TRUNCATION);
            Vec::new()
        }
        _ => {
            *reply.rcode_mut() = simple_dns::RCODE::NameError;
            Vec::new()
        }
    };
    reply.build_bytes_vec_compressed().unwrap()
}

/// Returns its address, and the queries that reach it over UDP.
fn name_server() -> (SocketAddr, mpsc::Receiver<Vec<u8>>) {
    let bind = |_| {
        let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
        Some((TcpListener::bind(udp.local_addr().unwrap()).ok()?, udp))
    };
    let (tcp, udp) = (0..100).find_map(bind).unwrap();
    let (address, (seen, queries)) = (udp.local_addr().unwrap(), mpsc::channel());
    thread::spawn(move || {
        let mut buffer = [0; 2000];
        while let Ok((length, client)) = udp.recv_from(&mut buffer) {
            let _ = seen.send(buffer[..length].to_vec());
            let mut reply = serve(&buffer[..length], false);
            for _ in ["with the wrong identifier", "with the right one"] {
                reply[0] ^= 1;
                udp.send_to(&reply, client).unwrap();
            }
        }
    });
    thread::spawn(move || {
        for mut stream in tcp.incoming().flatten() {
            let mut length = [0; 2];
            stream.read_exact(&mut length).unwrap();
            let mut query = vec![0; u16::from_be_bytes(length).into()];
            stream.read_exact(&mut query).unwrap();
            stream.write_all(&framed(&serve(&query, true))).unwrap();
        }
    });
    (address, queries)
}

fn framed(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u16).to_be_bytes(), message].concat()
}

fn named(who: Who, name: &str) -> Member {
    Member { names: vec![name.to_owned()], ..who.member() }
}

#[test]
fn neighbours_and_the_host_have_names_and_strangers_have_none() {
    let (web, db, other) = (Who(1, 2), Who(1, 3), Who(2, 2));
    let rig = Rig::new([named(web, "web"), named(db, "Db"), named(other, "x"), named(ALICE, "a")]);
    let hosts = vec![("Printer".to_owned(), [192, 0, 2, 9].into())];
    wait(rig.uplink.set_host_names(HostNames { servers: vec![name_server().0], hosts })).unwrap();
    let backwards = format!("3.{}1.0.0.0.0.0.b.6.c.6.5.7.2.6.d.f.ip6.arpa", "0.".repeat(15));
    for (who, name, kind, expected) in [
        (web, "dB", A, "NoError 10.87.1.3"),
        (web, "db", AAAA, "NoError fd62:756c:6b00:1::3"),
        (web, "db", 16, "NoError"),
        (web, "3.1.87.10.in-addr.arpa", PTR, "NoError db"),
        (web, &backwards, PTR, "NoError db"),
        (other, "db", A, "NameError"),
        (other, "3.1.87.10.in-addr.arpa", PTR, "NameError"),
        (ALICE, "a", A, "NameError"),
        (ALICE, "host.docker.internal", A, "NoError 10.87.0.1"),
        (ALICE, "host.bulkhead.internal", AAAA, "NoError fd62:756c:6b00::1"),
        (ALICE, "printer", A, "NoError 192.0.2.9"),
    ] {
        assert_eq!(ask(&rig, who, name, kind), expected, "{name}");
    }
    wait(rig.uplink.remove_member(db.v4())).unwrap();
    assert_eq!(ask(&rig, web, "db", A), "NameError");
}

#[test]
fn other_names_go_to_the_first_server_that_works() {
    let ((closed, dead), (server, _)) = (udp_socket("127.0.0.1:0"), name_server());
    closed.connect(dead).unwrap();
    let own = vec![dead, (HOST_V4, server.port()).into()];
    let rig = Rig::new([Member { name_servers: own, ..ALICE.member() }, Who(0, 9).member()]);
    wait(rig.uplink.set_host_names(HostNames { servers: vec![dead], hosts: vec![] })).unwrap();
    assert_eq!(ask(&rig, ALICE, "WWW.example.com", A), "NoError cdn.example.net");
    assert_eq!(ask(&rig, Who(0, 9), "www.example.com", A), "ServerFailure");
}

#[test]
fn queries_over_tcp_get_whole_answers_in_turn() {
    let rig = Rig::new([Member { name_servers: vec![name_server().0], ..ALICE.member() }]);
    let queries = ["many.example.com", "localhost"].map(|name| framed(&query(name, A))).concat();
    let mut guest = Guest::new(&rig, ALICE);
    guest.connect((SERVICE_V6, 53).into(), &queries).finishes = true;
    guest.run_until(all_are_over);
    let received = &guest.programs[0].received;
    let (many, rest) =
        received[2..].split_at(u16::from_be_bytes([received[0], received[1]]).into());
    assert_eq!(Packet::parse(many).unwrap().answers.len(), 100);
    assert_eq!(summary(&rest[2..]), "NoError 127.0.0.1");
}

#[test]
fn a_confined_member_learns_and_reaches_only_listed_names() {
    namespace::inside(|| {
        ip("address add 192.0.2.1/24 dev lo");
        let ((server, seen), (target, address)) = (name_server(), udp_socket("192.0.2.1:7"));
        let name = "*.Example.com".to_owned();
        let allowed_names = vec![AllowedName { name, protocol: UDP, first_port: 7, last_port: 7 }];
        let mut member = Member { allowed_names, name_servers: vec![server], ..ALICE.member() };
        member.spec.confined = 1;
        let rig = Rig::new([member]);
        let is_refused = |to: SocketAddr| {
            rig.send_udp(ALICE, to, b"knock");
            !rig.drain(ALICE).is_empty()
        };

        for name in ["example.com", "badexample.com", "cdn.example.net", "a b.example.com"] {
            assert_eq!(ask(&rig, ALICE, name, A), "NameError");
        }
        assert!(seen.try_recv().is_err() && is_refused(address));

        let smuggling = [&query("wWw.eXample.com", A)[..], b"a secret"].concat();
        rig.send_udp(ALICE, (SERVICE_V4, 53).into(), &smuggling);
        let (admission, answer) = (rig.receive(), rig.receive());
        let address_bytes = Ip::from(address.ip()).octets();
        let rule = Rule {
            address: address_bytes,
            prefix: 128,
            protocol: UDP,
            first_port: 7,
            last_port: 7,
        };
        assert_eq!((admission.kind, &admission.packet[..]), (ADMIT, rule.as_bytes()));
        assert_eq!(summary(answer.payload()), "NoError cdn.example.net 192.0.2.1");
        let questions: Vec<_> = seen.try_iter().map(|query| query[4..].to_vec()).collect();
        assert_eq!(
            questions,
            ["www.example.com", "cdn.example.net"].map(|it| query(it, A)[4..].to_vec())
        );

        assert!(!is_refused(address));
        assert_eq!(target.recv(&mut [0; 9]).unwrap(), 5);
        assert!(is_refused("192.0.2.1:8".parse().unwrap()));
        assert!(is_refused("192.0.2.2:7".parse().unwrap()));
        assert_eq!(ask(&rig, ALICE, "sly.example.com", A), "NoError");
        assert_eq!(ask(&rig, ALICE, "loop.example.com", A), "ServerFailure");
    });
}
