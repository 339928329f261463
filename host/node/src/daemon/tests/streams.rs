use bulkhead_abi::channel::{FrameKind, Lane, MAX_PAYLOAD};
use bulkhead_abi::launch::{Order, OrderKind};
use zerocopy::IntoBytes;

use super::rig::{Rig, spec};
use crate::protocol::{Input, Reply, Stream};
use crate::state::{Exit, Text};

#[test]
fn the_exit_is_reported_after_output_that_it_overtook() {
    let mut rig = Rig::booted();
    let mut run = rig.run();
    rig.exit(run.session, 3);
    rig.release(run.session);
    rig.data(run.session, Lane::Stdout, b"\0out\xff");
    rig.data(run.session, Lane::Stderr, b"err");
    rig.end_output(run.session);

    assert_eq!(run.next(), Reply::Output(Stream::Stdout, b"\0out\xff".into()));
    assert_eq!(run.next(), Reply::Output(Stream::Stderr, b"err".into()));
    assert_eq!(run.next(), Reply::Exited(Exit::Status(3)));
    assert!(matches!(run.next(), Reply::Released(usage) if usage.life == 5));
}

#[test]
fn a_slow_reader_stalls_only_its_own_lane() {
    let mut rig = Rig::booted();
    let (mut slow, mut other) = (rig.run(), rig.run());
    let window = Lane::Stdout.window();
    rig.data(slow.session, Lane::Stdout, &vec![1; window as usize]);
    rig.data(slow.session, Lane::Stderr, &vec![2; window as usize]);

    // `slow` has read nothing, so the only credit that comes is the other's.
    for _ in 0..8 {
        rig.data(other.session, Lane::Stdout, &[3; 2 * MAX_PAYLOAD]);
        for _ in 0..2 {
            assert_eq!(other.next(), Reply::Output(Stream::Stdout, vec![3; MAX_PAYLOAD]));
            other.sender.send(&Input::Consumed(Stream::Stdout, MAX_PAYLOAD as u32));
        }
        let (credit, _) = rig.expect(other.session, Lane::Stdout, FrameKind::Credit);
        assert_eq!(credit as usize, 2 * MAX_PAYLOAD);
    }

    while !matches!(slow.next(), Reply::Output(Stream::Stderr, _)) {}
    slow.sender.send(&Input::Consumed(Stream::Stderr, window / 2));
    assert_eq!(rig.expect(slow.session, Lane::Stderr, FrameKind::Credit).0, window / 2);
}

#[test]
fn input_waits_for_credit_while_signals_pass_it() {
    let mut rig = Rig::booted();
    let mut run = rig.run();
    run.sender.send(&Input::Stdin(vec![7; Lane::Stdin.window() as usize]));
    for _ in 0..Lane::Stdin.window() as usize / MAX_PAYLOAD {
        assert_eq!(rig.expect(run.session, Lane::Stdin, FrameKind::Data).1, [7; MAX_PAYLOAD]);
    }
    run.sender.send(&Input::Stdin(b"tail".into()));
    run.sender.send(&Input::StdinEnd);
    run.sender.send(&Input::Signal(15));
    let order = Order { kind: OrderKind::Signal as u32, value: 15 };
    assert_eq!(rig.expect(run.session, Lane::ControlIn, FrameKind::Data).1, order.as_bytes());

    rig.frame(run.session, Lane::Stdin, FrameKind::Credit, 4);
    assert_eq!(run.next(), Reply::StdinCredit(4));
    assert_eq!(rig.expect(run.session, Lane::Stdin, FrameKind::Data).1, b"tail");
    rig.expect(run.session, Lane::Stdin, FrameKind::End);
}

#[test]
fn either_side_hears_when_the_other_stops_reading() {
    let mut rig = Rig::booted();
    let mut run = rig.run();
    run.sender.send(&Input::Close(Stream::Stdout));
    rig.expect(run.session, Lane::Stdout, FrameKind::Close);

    rig.data(run.session, Lane::Stdout, b"crossed the close");
    rig.frame(run.session, Lane::Stdin, FrameKind::Close, 0);
    assert_eq!(run.next(), Reply::StdinClosed);
}

#[test]
fn a_launch_larger_than_the_window_arrives_whole() {
    let mut rig = Rig::booted();
    let argument: Vec<u8> = (0..1_000_000).map(|index| (index % 251 + 1) as u8).collect();
    let mut spec = spec("image");
    spec.process.arguments.push(Text(argument.clone()));
    let _pending = rig.ask(spec);
    let (start, received) = rig.next_start();
    assert_eq!((start.image.offset, start.image.size), (0x1000, 0x2000));
    assert!(received.ends_with(&[&argument[..], b"\0"].concat()));
}
