//! Compartments whose files are saved, with personalities that do not play along.

use std::fs;
use std::path::PathBuf;

use bulkhead_abi::call::Ending;
use bulkhead_abi::channel::{FrameKind, Lane};
use bulkhead_abi::control::{Attach, Event, Exited, Request, Session};
use bulkhead_abi::launch::{Notice, NoticeKind, Order, OrderKind, Outcome, OutcomeKind};
use zerocopy::{FromBytes, IntoBytes};

use super::rig::{Rig, Run, spec};
use crate::client;
use crate::protocol::{Input, Query, Reply, Stream};
use crate::state::{Exit, Folder, Spec, Spill};

/// Also returns the path of its layer, which holds "old".
fn kept(rig: &mut Rig) -> (Run, PathBuf) {
    let spill = Spill { size: Some(0), bandwidth: None };
    let run = rig.run_as(Spec { keep: true, spill, ..spec("image") });
    let listed = client::query(&rig.home, Query::List { all: false }).unwrap();
    let [Reply::Record(record)] = &listed[..] else { panic!("{listed:?}") };
    let layer = Folder::of(&rig.home, &record.id).changes();
    fs::write(&layer, "old").unwrap();
    (run, layer)
}

fn ended(status: u32) -> Vec<u8> {
    let outcome = Outcome { kind: OutcomeKind::Exited as u32, value: status };
    let head = Notice { marker: 0, kind: NoticeKind::Ended as u32, length: 8 };
    [head.as_bytes(), outcome.as_bytes()].concat()
}

/// Returns the session of the job.
fn begin_saving(rig: &mut Rig, run: &Run) -> u32 {
    rig.data(run.session, Lane::ControlOut, &ended(3));
    let session = Attach::read_from_bytes(&rig.await_request(Request::Attach)).unwrap().session;
    rig.event(Event::Done, Session { session });
    let order = Order { kind: OrderKind::SaveChanges as u32, value: 0 };
    assert_eq!(rig.expect(session, Lane::ControlIn, FrameKind::Data).1, order.as_bytes());
    session
}

fn be_killed(rig: &mut Rig, &Run { session, .. }: &Run) {
    assert_eq!(rig.await_request(Request::Kill), session.as_bytes());
    rig.event(Event::Exited, Exited { session, ending: Ending::Killed as u32, detail: 0 });
    rig.end_output(session);
    rig.release(session);
}

fn assert_not_saved(run: &mut Run, layer: PathBuf, why: &str) {
    let warning = run.next();
    assert!(matches!(&warning, Reply::Warning(text) if text.contains(why)), "{warning:?}");
    assert_eq!(fs::read(&layer).unwrap(), b"old");
    assert!(!layer.with_extension("new").exists());
}

#[test]
fn a_layer_is_whole_even_if_the_notice_overtakes_its_end() {
    let mut rig = Rig::booted();
    let (mut run, layer) = kept(&mut rig);
    let job = begin_saving(&mut rig, &run);
    rig.data(job, Lane::Stdout, b"ne");
    rig.data(job, Lane::ControlOut, &ended(0));
    rig.await_request(Request::Detach);
    rig.data(job, Lane::Stdout, b"w");
    rig.end_output(job);
    be_killed(&mut rig, &run);
    assert_eq!(run.next(), Reply::Exited(Exit::Status(3)));
    assert_eq!(fs::read(layer).unwrap(), b"new");
}

#[test]
fn a_personality_that_ignores_sigkill_is_ended_by_the_supervisor() {
    let mut rig = Rig::booted();
    let (mut run, layer) = kept(&mut rig);
    run.sender.send(&Input::Signal(9));
    be_killed(&mut rig, &run);
    assert_not_saved(&mut run, layer, "did not answer");
    assert_eq!(run.next(), Reply::Exited(Exit::Killed));
}

#[test]
fn a_save_that_stalls_or_never_stops_is_given_up() {
    for (bytes, why) in [(1, "too long"), (100_000, "more than")] {
        let mut rig = Rig::booted();
        let (mut run, layer) = kept(&mut rig);
        let job = begin_saving(&mut rig, &run);
        rig.data(job, Lane::Stdout, &vec![0; bytes]);
        rig.await_request(Request::Detach);
        be_killed(&mut rig, &run);
        assert_not_saved(&mut run, layer, why);
        assert_eq!(run.next(), Reply::Exited(Exit::Status(3)));
    }
}

#[test]
fn notices_may_be_cut_anywhere_and_never_reach_the_user() {
    let mut rig = Rig::booted();
    let mut run = rig.run();
    for byte in [&ended(0)[..], b"x"].concat() {
        rig.data(run.session, Lane::ControlOut, &[byte]);
    }
    assert_eq!(run.next(), Reply::Output(Stream::Diagnostics, b"x".into()));
}
