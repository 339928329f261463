use super::rig::*;
use crate::*;

#[test]
fn a_refused_syn_ends_the_attempt() {
    let mut client = Connection::connect(route(false), &settings(1500, 0), Heap(4096)).unwrap();
    let (mut sent, mut answers) = (Outbox::default(), Outbox::default());
    client.transmit(0, &mut sent);
    Strays::default().answer(&segment(&sent.0[0]), &mut answers);
    client.receive(1, &segment(&answers.0[0]), &mut sent);
    assert_eq!(
        (client.phase(), client.transmit(1, &mut sent)),
        (Phase::Over(End::Refused), Next::Done)
    );
}

#[test]
fn an_unanswered_syn_is_given_up_after_127_seconds() {
    let mut rig = Rig::new(true, 1500, 4096, 0);
    rig.weather.loss = 1000;
    rig.run_for(126 * SECOND);
    assert_eq!(rig.phases(), [Phase::Opening; 2]);
    rig.run_for(2 * SECOND);
    assert_eq!(rig.phases(), [Phase::Over(End::TimedOut); 2]);
}

#[test]
fn bytes_that_came_before_a_reset_can_be_read() {
    let mut rig = Rig::open(4096);
    rig.write(0, b"last words");
    rig.step(rig.now + 1);
    rig.ends[0].abort();
    rig.run_for(SECOND);
    assert_eq!(rig.phases(), [Phase::Over(End::Aborted), Phase::Over(End::Reset)]);
    assert_eq!(rig.read(1, 100), b"last words");
}

#[test]
fn unread_bytes_outlast_a_close_on_both_sides() {
    let mut rig = Rig::open(4096);
    rig.ends[0].finish();
    rig.run_for(SECOND);
    rig.write(1, b"answer");
    rig.ends[1].finish();
    rig.run_for(1000 * SECOND);
    assert_eq!(rig.phases(), [Phase::Over(End::Closed); 2]);
    assert_eq!(rig.read(0, 100), b"answer");
}

#[test]
fn a_fin_may_fill_the_last_of_a_window() {
    let mut rig = Rig::open(4096);
    rig.write(0, &[1; 4095]);
    rig.ends[0].finish();
    rig.run_for(10 * SECOND);
    assert!(rig.ends[1].peer_has_finished() && rig.ends[0].is_all_acknowledged());
}

#[test]
fn an_idle_connection_lasts_in_silence() {
    let mut rig = Rig::open(4096);
    let before = rig.packets;
    rig.run_for(100_000 * SECOND);
    assert_eq!((rig.phases(), rig.packets), ([Phase::Open; 2], before));
}

#[test]
fn a_reader_may_stall_for_longer_than_a_silent_peer_would_be_waited_for() {
    let mut rig = Rig::open(4096);
    for _ in 0..2 {
        rig.write(0, &[1; 4096]);
        rig.run_for(2000 * SECOND);
    }
    assert_eq!(rig.phases(), [Phase::Open; 2]);
    assert!(rig.ends[0].unsent() > 0);
}

#[test]
fn keep_alive_spares_a_live_peer_and_finds_a_dead_one() {
    let mut rig = Rig::open(4096);
    rig.ends[0].set_keep_alive(Some(KeepAlive { idle: 10 * SECOND, interval: SECOND, count: 3 }));
    rig.run_for(100 * SECOND);
    assert_eq!(rig.phases(), [Phase::Open; 2]);
    rig.weather.loss = 1000;
    rig.run_for(14 * SECOND);
    assert_eq!(rig.ends[0].phase(), Phase::Over(End::TimedOut));
}

#[test]
fn keep_alive_asks_before_it_gives_up_on_a_long_silence() {
    let mut rig = Rig::open(4096);
    rig.run_for(100 * SECOND);
    rig.ends[0].set_keep_alive(Some(KeepAlive { idle: SECOND, interval: SECOND, count: 1 }));
    rig.run_for(10 * SECOND);
    assert_eq!(rig.phases(), [Phase::Open; 2]);
}

#[test]
fn an_orphan_ends_though_a_peer_that_does_not_read_keeps_answering() {
    let mut rig = Rig::open(4096);
    for _ in 0..2 {
        rig.write(0, &[1; 4096]);
        rig.run_for(SECOND);
    }
    rig.ends[0].finish();
    rig.ends[0].orphan(rig.now);
    rig.run_for(50 * SECOND);
    assert_eq!(rig.phases(), [Phase::Open; 2]);
    rig.run_for(20 * SECOND);
    assert_eq!(rig.ends[0].phase(), Phase::Over(End::TimedOut));
}
