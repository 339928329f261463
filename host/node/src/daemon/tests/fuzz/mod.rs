//! What a node might send, if a tenant or the whole of it had been taken over.

mod routing;
mod serving;

use bulkhead_abi::channel::{FrameHeader, FrameKind, Lane, MAX_PAYLOAD};
use bulkhead_abi::control::{
    Event, Exited, Holding, Measured, MessageHeader, Refused, Released, Session, Status,
};
use bulkhead_abi::launch::{MAX_NOTICE_BODY, Notice};
use bulkhead_fuzz::Case;
use zerocopy::IntoBytes;

fn frame(session: u32, lane: Lane, kind: FrameKind, count: u32) -> Vec<u8> {
    FrameHeader { session, lane: lane as u16, kind: kind as u16, count }.as_bytes().into()
}

fn data(session: u32, lane: Lane, data: &[u8]) -> Vec<u8> {
    let piece = |it: &[u8]| [&frame(session, lane, FrameKind::Data, it.len() as u32), it].concat();
    data.chunks(MAX_PAYLOAD).flat_map(piece).collect()
}

fn outcome(case: &mut Case) -> u64 {
    case.mostly(&[0, 1, 9, 255, 256]) << 32 | case.u64(..8)
}

fn notice(case: &mut Case) -> Vec<u8> {
    let body = match case.u8(..8) {
        0..4 => outcome(case).as_bytes().into(),
        4 => vec![1; case.pick(&[MAX_NOTICE_BODY, MAX_NOTICE_BODY + 1])],
        _ => vec![case.u8(..2); case.pick(&[0, 4, 32, 40])],
    };
    let length = if case.one_in(30) { case.edge() } else { body.len() as u64 } as u32;
    [Notice { marker: 0, kind: case.u32(..11), length }.as_bytes(), &body].concat()
}

/// Frames that the channel driver would make of whatever a tenant writes in its rings.
fn from_tenant(case: &mut Case, session: u32) -> Vec<u8> {
    let outbound = case.pick(&[Lane::ControlOut, Lane::Stdout, Lane::Stderr]);
    let inbound = case.pick(&[Lane::ControlIn, Lane::Stdin]);
    match case.u8(..40) {
        0 | 1 => frame(session, outbound, FrameKind::End, 0),
        2 => frame(session, inbound, FrameKind::Close, 0),
        3 | 4 => frame(session, inbound, FrameKind::Credit, case.mostly(&[0, 1, 8]) as u32),
        5..20 => data(session, Lane::ControlOut, &notice(case)),
        _ => data(session, outbound, &vec![case.u8(..); case.pick(&[1, 5, 100, 100, 100, 70_000])]),
    }
}

/// Its body has the right size, and numbers from the edges.
fn event(case: &mut Case, kind: Event, session: u32) -> Vec<u8> {
    let length = match kind {
        Event::Status => size_of::<Status>(),
        Event::Refused => size_of::<Refused>(),
        Event::Started | Event::Done => size_of::<Session>(),
        Event::Exited => size_of::<Exited>(),
        Event::Released => size_of::<Released>(),
        Event::Measured => size_of::<Measured>(),
        Event::Holdings => size_of::<Session>() + case.usize(..3) * size_of::<Holding>(),
    };
    let mut body = vec![u64::from(session) | case.u64(..6) << 32];
    body.push(if kind == Event::Exited { outcome(case) } else { case.edge() });
    body.extend((0..length / 8).map(|_| case.edge()));
    let header = MessageHeader { kind: kind as u32, length: length as u32 };
    let message = [header.as_bytes(), &body.as_bytes()[..length]].concat();
    let (first, rest) = message.split_at(case.usize(..message.len()));
    [first, rest].map(|part| data(0, Lane::ControlOut, part)).concat()
}

fn from_broken_node(case: &mut Case, session: u32) -> Vec<u8> {
    let kind = Event::from_number(case.u64(1..=8)).unwrap();
    let mut bytes =
        if case.bool() { event(case, kind, session) } else { from_tenant(case, session) };
    if case.bool() {
        let length = bytes.len().min(40);
        case.mutate(&mut bytes[..length]);
    }
    bytes
}
