//! The whole daemon, with real clients.

use std::io::Write;
use std::net::Shutdown;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use super::*;
use crate::daemon::tests::rig::{Rig, Run};
use crate::protocol::Reply;

/// Returns whether it heard of an exit.
fn follow(mut run: Run) -> bool {
    let mut has_exited = false;
    while let Ok(reply) = run.connection.receive() {
        assert!(!has_exited || !matches!(reply, Reply::Output(..) | Reply::Exited(_)), "{reply:?}");
        has_exited |= matches!(reply, Reply::Exited(_));
    }
    has_exited
}

fn play(case: &mut Case) {
    let mut rig = Rig::booted();
    let runs = [rig.run(), rig.run()];
    let sessions = runs.each_ref().map(|run| run.session);
    let clients = runs.map(|run| thread::spawn(move || follow(run)));
    let mut script = Vec::new();
    for session in sessions {
        for kind in [Event::Exited, Event::Released] {
            for _ in 0..case.usize(..12) {
                let session = case.pick(&sessions);
                let make = if case.one_in(60) { from_broken_node } else { from_tenant };
                script.extend(make(case, session));
            }
            script.extend(event(case, kind, session));
        }
        for lane in Lane::ALL.into_iter().filter(|lane| lane.to_host()) {
            script.extend(frame(session, lane, FrameKind::End, 0));
        }
    }
    // The daemon hangs up at a violation.
    let _ = rig.channel.write_all(&script);
    let _ = rig.channel.shutdown(Shutdown::Write);
    clients.into_iter().for_each(|client| case.count("exit", client.join().unwrap()));
    rig.halt();
}

#[test]
fn no_task_panics_and_every_client_is_let_go() {
    // The runtime would keep a task's panic to itself. Only the daemon's threads have no name.
    static HAS_PANICKED: AtomicBool = AtomicBool::new(false);
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        HAS_PANICKED.fetch_or(thread::current().name().is_none(), Relaxed);
        usual(panic);
    }));
    let tally = bulkhead_fuzz::run(8, |case| {
        play(case);
        assert!(!HAS_PANICKED.load(Relaxed));
    });
    tally.assert_depth(10, 1);
}
