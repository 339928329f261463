use std::io::Write;

use bulkhead_abi::call::Ending;
use bulkhead_abi::channel::{FrameHeader, FrameKind, Lane, MAX_PAYLOAD};
use bulkhead_abi::control::{Event, Exited, Holding, MAX_HOLDINGS, MessageHeader, Session};
use bulkhead_abi::launch::{Outcome, OutcomeKind};
use zerocopy::IntoBytes;

use super::rig::{LAST_WORDS, Rig};
use crate::daemon::service::Halt;
use crate::protocol::{Reply, Stream};
use crate::state::Exit;

/// `misbehave` gets a node with one running compartment, and its session.
fn assert_ends_the_node(misbehave: impl FnOnce(&mut Rig, u32)) {
    let mut rig = Rig::booted();
    let mut run = rig.run();
    misbehave(&mut rig, run.session);
    assert_eq!(run.failure(), LAST_WORDS);
    assert!(matches!(rig.halt(), Halt::Violation(_)));
}

#[test]
fn a_malformed_frame_ends_the_node() {
    let (stdin, stdout) = (Lane::Stdin as u16, Lane::Stdout as u16);
    let (data, credit) = (FrameKind::Data as u16, FrameKind::Credit as u16);
    for (lane, kind, count) in [
        (0, data, 0),
        (99, data, 0),
        (stdout, 99, 0),
        (stdout, data, MAX_PAYLOAD as u32 + 1),
        (stdin, data, 0),
        (stdout, credit, 1),
    ] {
        assert_ends_the_node(|rig, session| {
            let header = FrameHeader { session, lane, kind, count };
            rig.channel.write_all(header.as_bytes()).unwrap();
        });
    }
}

#[test]
fn a_malformed_event_ends_the_node() {
    let (started, holdings) = (Event::Started as u32, Event::Holdings as u32);
    let too_many = (4 + (MAX_HOLDINGS + 1) * size_of::<Holding>()) as u32;
    for (kind, length) in
        [(0, 4), (99, 4), (started, u32::MAX), (holdings, 5), (holdings, too_many)]
    {
        let header = MessageHeader { kind, length };
        assert_ends_the_node(|rig, _| rig.data(0, Lane::ControlOut, header.as_bytes()));
    }
}

#[test]
fn a_supervisor_that_breaks_the_rules_ends_the_node() {
    assert_ends_the_node(|rig, session| rig.event(Event::Started, Session { session }));
    assert_ends_the_node(|rig, session| rig.event(Event::Done, Session { session }));
    assert_ends_the_node(|rig, session| rig.release(session));
    assert_ends_the_node(|rig, session| rig.exit(session + 1, 0));
    assert_ends_the_node(|rig, _| rig.frame(0, Lane::Stdout, FrameKind::End, 0));
    assert_ends_the_node(|rig, _| rig.frame(0, Lane::ControlIn, FrameKind::Credit, u32::MAX));
}

#[test]
fn a_compartment_that_ignores_credit_dies_alone() {
    let mut rig = Rig::booted();
    let (mut flooder, mut forger, mut neighbour) = (rig.run(), rig.run(), rig.run());
    rig.data(flooder.session, Lane::Stdout, &vec![0; Lane::Stdout.window() as usize + 1]);
    rig.frame(forger.session, Lane::Stdin, FrameKind::Credit, 1);
    rig.data(neighbour.session, Lane::Stdout, b"fine");

    assert!(flooder.failure().contains("more data"));
    assert!(forger.failure().contains("more credit"));
    assert_eq!(neighbour.next(), Reply::Output(Stream::Stdout, b"fine".into()));
}

#[test]
fn frames_for_an_unknown_session_are_dropped() {
    let mut rig = Rig::booted();
    let mut run = rig.run();
    rig.data(run.session + 1, Lane::Stdout, b"stray");
    rig.data(run.session, Lane::Stdout, b"mine");
    assert_eq!(run.next(), Reply::Output(Stream::Stdout, b"mine".into()));
}

#[test]
fn an_impossible_outcome_is_never_taken_for_an_exit_status() {
    let (exited, signalled) = (OutcomeKind::Exited as u32, OutcomeKind::Signalled as u32);
    for (kind, value) in [(0, 0), (99, 0), (exited, 256), (signalled, 0), (signalled, 128)] {
        let detail = zerocopy::transmute!(Outcome { kind, value });
        let event = Exited { session: 1, ending: Ending::Exited as u32, detail };
        assert_eq!(Exit::from(event), Exit::Garbled);
    }
}
