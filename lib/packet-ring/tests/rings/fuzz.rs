//! The switch's two ends, against a client that is honest but for the words that it overwrites.

use bulkhead_abi::network::RING_SLACK;
use bulkhead_fuzz::Case;

use super::*;

const SPAN: usize = (RING_SIZE + RING_SLACK) as usize;
/// From the first ring's header to the second's.
const SECOND: usize = 128;

fn length(case: &mut Case) -> usize {
    let any = case.usize(..=MAX_FRAME);
    case.pick(&[0, 1, 7, 8, 60, 1500, any, any, MAX_FRAME])
}

fn scribble(case: &mut Case, shared: &Shared, consumed: u32, produced: u32) {
    let record = |ring: usize, at: u32| BYTES + ring * SPAN + (at % RING_SIZE) as usize;
    let (size, any) = (u64::from(RING_SIZE), case.u64(..u64::from(RING_SIZE)));
    let step = case.mostly(&[0, 1, 8, any, size, size + 8, MAX_FRAME as u64]) as u32;
    let (offset, word) = match case.u8(..6) {
        0 => (PRODUCED, consumed.wrapping_add(step)),
        1 => (SECOND + CONSUMED, produced.wrapping_sub(step)),
        2 => (record(0, consumed), step),
        3 => (record(1, produced.wrapping_sub(case.u32(..9) * 8)), step),
        4 => (case.usize(..2 * SECOND), step),
        _ => (case.usize(..PAIR_SIZE as usize), step),
    };
    shared.scribble(offset, word);
}

/// Sends each packet back, as the switch forwards one.
fn echo(case: &mut Case, shared: &Shared, switch: &mut Pair, produced: &mut u32) {
    let (before, ring) = (switch.receiver.position(), shared.1.addr().get() + BYTES);
    let mut taken = 0;
    let popped = switch.receiver.pop_if(|packet| {
        let (record, start) = (packet.record(), packet.address() as usize);
        let size = record.length as usize;
        assert!(size <= MAX_FRAME && start > ring && start + size <= ring + SPAN);
        // Its length is read once, whatever happens to the ring meanwhile.
        shared.scribble(start - 8 - shared.1.addr().get(), u32::MAX);
        let (skip, mut head) = (case.mostly(&[0, 64]) as usize, [0; 64]);
        assert_eq!(packet.read(skip, &mut head).len(), size.saturating_sub(skip).min(64));
        let pushed = switch.sender.push(record, |mut room| {
            room.copy(case.mostly(&[0, 14]) as usize, packet, skip);
            Ok::<_, ()>(())
        });
        taken = footprint(size);
        *produced = produced.wrapping_add(pushed.map_or(0, |_| taken));
        true
    });
    assert_eq!(switch.receiver.position(), before.wrapping_add(taken));
    case.count("pop", popped == Ok(Some(true)));
    if popped.is_err() {
        shared.scribble(PRODUCED, before.wrapping_add(RING_SIZE));
        shared.scribble(BYTES + (before % RING_SIZE) as usize, length(case) as u32);
    }
}

#[test]
fn a_client_moves_neither_end_out_of_its_ring_nor_gains_room() {
    let (shared, filling) = (Shared::new(), vec![0; MAX_FRAME]);
    let tally = bulkhead_fuzz::run(300, |case| {
        let mut produced = case.edge() as u32 & !7;
        // SAFETY: the pages are aligned, and are reached in no other way.
        let [mut client, mut switch] = [Side::Client, Side::Switch].map(|side| unsafe {
            shared.1.write_bytes(0, PAIR_SIZE as usize);
            Pair::at(shared.1, side)
        });
        (0..4).for_each(|side| shared.scribble(side * CONSUMED, produced));
        for pair in [&mut client, &mut switch] {
            pair.sender.resume();
            pair.receiver.resume();
        }
        let mut released = produced;
        for _ in 0..200 {
            match case.u8(..10) {
                0 => scribble(case, &shared, switch.receiver.position(), produced),
                1..4 => {
                    _ = (
                        push(&mut client.sender, &filling[..length(case)]),
                        client.sender.publish(),
                    )
                }
                4..7 => echo(case, &shared, &mut switch, &mut produced),
                7 => _ = (client.receiver.pop_if(|_| true), client.receiver.release()),
                8 => _ = switch.receiver.release(),
                _ => {
                    let (unpublished, mut paid) = (switch.sender.unpublished(), 0);
                    switch
                        .sender
                        .publish_while(|step| (!case.one_in(4)).then(|| paid += step).is_some());
                    assert_eq!(switch.sender.unpublished(), unpublished - paid);
                }
            }
            let backlog = switch.sender.backlog();
            assert!((switch.sender.unpublished()..=RING_SIZE).contains(&backlog));
            let before = std::mem::replace(&mut released, produced.wrapping_sub(backlog));
            assert!(released.wrapping_sub(before) <= RING_SIZE, "room was taken back");
        }
    });
    tally.assert_depth(40, 1);
}
