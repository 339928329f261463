use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::thread;
use std::time::SystemTime;

use bulkhead_abi::call;
use bulkhead_abi::channel::Lane;
use bulkhead_abi::control::{Event, MessageHeader, Refused, Request, Session, SetClock};
use zerocopy::{FromBytes, IntoBytes};

use super::rig::{HUGE_IMAGE, LAST_WORDS, Rig, spec};
use crate::client::{self, Error};
use crate::daemon::service::Halt;
use crate::protocol::{Reply, Stream};

#[test]
fn the_clock_is_set_before_the_first_start() {
    let mut rig = Rig::booting(crate::BUILD);
    let _pending = rig.ask(spec("image"));
    rig.report_status();
    let body = loop {
        match rig.next_request() {
            (Request::Probe, _) => rig.report_status(),
            (Request::SetClock, body) => break body,
            (request, _) => panic!("{request:?} came first"),
        }
    };
    let offset = SetClock::read_from_bytes(&body).unwrap().realtime_offset;
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    assert!(now.abs_diff(offset / 1_000_000_000) < 30);
    assert_eq!(rig.next_start().0.session, 1);
}

#[test]
fn a_command_that_vanishes_gets_its_compartment_killed() {
    let mut rig = Rig::booted();
    let session = rig.run().session;
    assert_eq!(rig.next_order(), (Request::Kill, Session { session }.as_bytes().to_vec()));
}

#[test]
fn a_refusal_says_why() {
    let mut rig = Rig::booted();
    let pending = rig.ask(spec("image"));
    let session = rig.next_start().0.session;
    rig.event(Event::Refused, Refused { session, error: call::Error::NoMemory as u32 });
    assert!(pending.join().unwrap().err().unwrap().to_string().contains("out of memory"));
}

#[test]
fn an_event_may_be_cut_anywhere_and_output_may_overtake_it() {
    let mut rig = Rig::booted();
    let pending = rig.ask(spec("image"));
    let session = rig.next_start().0.session;
    rig.data(session, Lane::Stdout, b"early");
    let header = MessageHeader { kind: Event::Started as u32, length: 4 };
    for byte in [header.as_bytes(), session.as_bytes()].concat() {
        rig.data(0, Lane::ControlOut, &[byte]);
    }
    let (mut connection, first) = pending.join().unwrap().unwrap();
    assert_eq!(first, Reply::Output(Stream::Stdout, b"early".into()));
    assert_eq!(connection.receive().unwrap(), Reply::Started);
}

#[test]
fn every_attached_command_hears_why_the_node_died() {
    let mut rig = Rig::booted();
    let mut runs = [rig.run(), rig.run()];
    rig.channel.shutdown(Shutdown::Both).unwrap();
    for run in &mut runs {
        assert_eq!(run.failure(), LAST_WORDS);
    }
    assert!(matches!(rig.halt(), Halt::QemuGone));
}

#[test]
fn only_an_idle_node_restarts_to_make_room_for_an_image() {
    let mut rig = Rig::booted();
    let mut run = rig.run();
    let refusal = rig.ask(spec(HUGE_IMAGE)).join().unwrap().err().unwrap();
    assert!(refusal.to_string().contains("must restart"));

    rig.exit(run.session, 0);
    rig.end_output(run.session);
    assert!(matches!(run.next(), Reply::Exited(_)));
    assert!(matches!(rig.ask(spec(HUGE_IMAGE)).join().unwrap(), Err(Error::HungUp)));
    assert!(matches!(rig.halt(), Halt::Restart));
}

#[test]
fn another_builds_node_reports_its_status_but_runs_nothing() {
    let mut rig = Rig::booting("other");
    let refusal = rig.ask(spec("image")).join().unwrap().err().unwrap();
    assert!(refusal.to_string().contains("bulkhead node stop"));

    rig.report_status();
    while rig.next_request().0 == Request::Probe {
        rig.report_status();
    }
    let home = rig.home.clone();
    let asker = thread::spawn(move || client::status(&home).unwrap());
    assert_eq!(rig.next_request().0, Request::Probe);
    rig.report_status();
    let status = asker.join().unwrap();
    assert_eq!((status.build.as_deref(), status.memory_free), (Some("other"), Some(77)));
}

#[test]
fn the_handshake_and_stop_keep_the_form_that_other_builds_rely_on() {
    let rig = Rig::booting("other");
    let mut stream = rig.home.connect().unwrap().unwrap();
    stream.write_all(b"stop\n").unwrap();
    let lines: Vec<_> = BufReader::new(stream).lines().take(2).map(Result::unwrap).collect();
    let greeting = format!(r#"{{"version":1,"build":"other","pid":{}}}"#, std::process::id());
    assert_eq!(lines, [greeting.as_str(), "stopped"]);
    assert!(matches!(rig.halt(), Halt::Stop));
}

#[test]
fn a_program_can_run_kill_and_time_a_compartment() {
    let mut rig = Rig::booted();
    let home = rig.home.clone();
    let program = thread::spawn(move || {
        let run = client::Run::start(&home, &spec("image")).unwrap();
        run.kill();
        run.wait().unwrap()
    });
    let session = rig.next_start().0.session;
    rig.event(Event::Started, Session { session });
    rig.await_request(Request::Kill);
    rig.data(session, Lane::Stdout, b"last");
    rig.exit(session, 0);
    rig.end_output(session);
    rig.release(session);
    let finished = program.join().unwrap();
    assert_eq!((finished.stdout, finished.usage.life), (b"last".into(), 5));
}
