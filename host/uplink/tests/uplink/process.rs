//! The process's confinement, and the handle's care of it.

use std::fs;

use bulkhead_uplink::Protocol;
use rustix::process::{Pid, Signal, kill_process};

use crate::rig::{ALICE, Rig, publishing, udp_socket, wait};

#[test]
fn it_is_confined_and_holds_nothing_of_the_daemons() {
    // A copy that is not closed by `exec`.
    let _leaked = rustix::io::dup(fs::File::open("/dev/null").unwrap()).unwrap();
    let rig = Rig::new([ALICE.member()]);
    let folder = format!("/proc/{}", rig.pid());
    let status = fs::read_to_string(format!("{folder}/status")).unwrap();
    for line in ["NoNewPrivs:\t1", "Seccomp:\t2", "CapPrm:\t0000000000000000", "Threads:\t1"] {
        assert!(status.lines().any(|it| it == line), "{line}");
    }
    assert_eq!(fs::read(format!("{folder}/environ")).unwrap(), []);
    let files = fs::read_dir(format!("{folder}/fd")).unwrap().flatten();
    let files = files.map(|file| fs::read_link(file.path()).unwrap().display().to_string());
    let kinds: Vec<_> = files.map(|file| file.split(':').next().unwrap().to_owned()).collect();
    assert_eq!(kinds, ["socket", "socket", "pipe", "anon_inode"]);
}

#[test]
fn it_starts_with_the_first_member_and_again_when_it_dies() {
    let rig = Rig::new([]);
    assert!(rig.log.try_recv().is_err());
    let (member, address) = publishing(ALICE, Protocol::Udp, 7);
    wait(rig.uplink.add_member(member)).unwrap();
    let first = rig.pid();
    kill_process(Pid::from_raw(first).unwrap(), Signal::KILL).unwrap();
    assert_ne!(rig.pid(), first);
    udp_socket("127.0.0.1:0").0.send_to(b"still there?", address).unwrap();
    assert_eq!(rig.receive().payload(), b"still there?");
}

#[test]
fn one_that_cannot_start_is_an_error_with_its_last_words_as_text() {
    let rig = Rig::running("/bin/sh", &["-c", r"printf 'no\033[2Jluck' >&2; exit 3"]);
    let error = wait(rig.uplink.add_member(ALICE.member())).unwrap_err().to_string();
    assert!(error.contains(r"no\x1b[2Jluck"), "{error}");
}
