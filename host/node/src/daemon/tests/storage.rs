//! Folders and spill disks, with personalities that do not play along.

use bulkhead_abi::call::{Ending, Error};
use bulkhead_abi::channel::{FrameKind, Lane};
use bulkhead_abi::control::{Event, Exited, Refused, Request, Session};
use bulkhead_abi::fuse::{self, MAX_MESSAGE, Operation};
use bulkhead_abi::launch::{Notice, NoticeKind};
use bulkhead_abi::storage::{BLOCK_SIZE, Equip};
use tempfile::TempDir;
use zerocopy::{FromBytes, IntoBytes};

use super::rig::{Rig, Run, spec};
use crate::protocol::{Reply, Stream};
use crate::state::{Mount, Source, Spec, Spill, Text};

fn next_equip(rig: &mut Rig) -> Equip {
    Equip::read_from_bytes(&rig.await_request(Request::Equip)).unwrap()
}

/// Also returns the folder's session, which has yet to be answered.
fn with_folder(rig: &mut Rig, folder: &TempDir) -> (Run, u32) {
    let source = Source::Host { path: Text::new(folder.path()), is_file: false };
    let mount = Mount {
        source,
        target: Text::new("/m"),
        read_only: false,
        no_suid: false,
        no_exec: false,
        options: String::new(),
    };
    let run = rig.run_as(Spec { mounts: vec![mount], ..spec("image") });
    (run, next_equip(rig).session)
}

fn request(length: usize, serial: u64) -> fuse::Request {
    let operation = Operation::StatFileSystem as u32;
    fuse::Request {
        length: length as u32,
        operation,
        serial,
        node: fuse::ROOT,
        ..Default::default()
    }
}

#[test]
fn requests_for_a_folder_may_be_cut_anywhere() {
    let (mut rig, folder) = (Rig::booted(), TempDir::new().unwrap());
    let (_run, session) = with_folder(&mut rig, &folder);
    rig.event(Event::Done, Session { session });
    let requests = [1, 2].map(|serial| request(size_of::<fuse::Request>(), serial));
    requests.as_bytes().chunks(7).for_each(|piece| rig.data(session, Lane::Stdout, piece));
    for serial in [1, 2] {
        let (count, data) = rig.expect(session, Lane::Stdin, FrameKind::Data);
        let (reply, _) = fuse::Reply::read_from_prefix(&data).unwrap();
        assert_eq!((reply.length, reply.error, reply.serial), (count, 0, serial));
    }
}

#[test]
fn a_request_of_an_impossible_length_ends_that_folder_alone() {
    for length in [0, MAX_MESSAGE + 1] {
        let (mut rig, folder) = (Rig::booted(), TempDir::new().unwrap());
        let (mut run, session) = with_folder(&mut rig, &folder);
        rig.event(Event::Done, Session { session });
        rig.data(session, Lane::Stdout, request(length, 1).as_bytes());
        rig.expect(session, Lane::Stdout, FrameKind::Close);
        rig.expect(session, Lane::Stdin, FrameKind::End);
        rig.data(run.session, Lane::Stdout, b"alive");
        assert_eq!(run.next(), Reply::Output(Stream::Stdout, b"alive".into()));
    }
}

#[test]
fn a_mount_that_the_node_refuses_fails_the_start_with_the_reason() {
    let (mut rig, folder) = (Rig::booted(), TempDir::new().unwrap());
    let (mut run, session) = with_folder(&mut rig, &folder);
    rig.event(Event::Refused, Refused { session, error: Error::NoMemory as u32 });
    let session = run.session;
    assert_eq!(rig.await_request(Request::Kill), session.as_bytes());
    rig.event(Event::Exited, Exited { session, ending: Ending::Killed as u32, detail: 0 });
    rig.end_output(session);
    let failure = run.failure();
    assert!(failure.contains("at \"/m\"") && failure.contains("out of memory"), "{failure}");
}

#[test]
fn a_compartment_gets_one_disk_however_often_it_asks() {
    let mut rig = Rig::booted();
    let spill = Spill { size: Some(256 * BLOCK_SIZE), bandwidth: Some(5000) };
    let run = rig.run_as(Spec { spill, ..spec("image") });
    let ask = Notice { marker: 0, kind: NoticeKind::WantsDisk as u32, length: 0 };

    rig.data(run.session, Lane::ControlOut, ask.as_bytes());
    let session = next_equip(&mut rig).session;
    rig.event(Event::Refused, Refused { session, error: Error::NoMemory as u32 });
    rig.data(run.session, Lane::ControlOut, [ask; 100].as_bytes());
    let Equip { session, compartment, disk, .. } = next_equip(&mut rig);
    assert_eq!((compartment, disk.slot, disk.blocks, disk.rate), (run.session, 0, 256, 5000));
    rig.event(Event::Done, Session { session });

    rig.data(run.session, Lane::ControlOut, [ask; 100].as_bytes());
    // The next request is that one's start.
    rig.run();
}
