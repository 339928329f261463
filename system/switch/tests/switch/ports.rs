use bulkhead_task::Error;

use crate::rig::*;

#[test]
fn rings_are_mapped_at_first_need_and_the_port_is_rung_unasked() {
    let mut rig = Rig::new(&[1, 1, 1]);
    rig.send(1, &datagram(1, v4(2), 100));
    assert_eq!([1, 2, 3].map(|port| rig.shared(port).maps.get()), [1, 1, 0]);
    assert_eq!(rig.shared(2).rings.get(), 1);
}

#[test]
fn a_port_that_cannot_pay_loses_packets_until_it_can() {
    let (mut rig, packet) = (Rig::new(&[1, 1]), datagram(1, v4(2), 60_000));
    rig.shared(2).is_poor.set(true);
    assert_eq!(rig.flood(1, &packet, 50), 50);
    assert_eq!(rig.shared(2).maps.get(), 1);
    rig.shared(2).is_poor.set(false);
    rig.wait(SECOND);
    assert_eq!(rig.route(1, &packet), Some(2));
}

#[test]
fn a_port_that_rang_while_memory_was_short_is_heard_later() {
    let mut rig = Rig::new(&[1, 1]);
    rig.shared(1).is_poor.set(true);
    rig.send(1, &datagram(1, v4(2), 100));
    rig.shared(1).is_poor.set(false);
    rig.wait(SECOND);
    assert_eq!(rig.drain(2).len(), 1);
}

#[test]
fn only_a_ports_first_ring_hastens_another_attempt_to_map() {
    let mut rig = Rig::new(&[1, 1]);
    rig.shared(2).is_poor.set(true);
    rig.send(1, &datagram(1, v4(2), 100));
    (0..1000).for_each(|_| rig.switch.rung(2));
    assert_eq!(rig.shared(2).maps.get(), 2);
}

#[test]
fn a_batch_rings_once() {
    let (mut rig, packet) = (Rig::new(&[1, 1]), datagram(1, v4(2), 100));
    rig.route(1, &packet);
    let before = [1, 2].map(|port| rig.shared(port).rings.get());
    (0..50).for_each(|_| assert!(rig.queue(1, &packet)));
    rig.settle();
    assert_eq!([1, 2].map(|port| rig.shared(port).rings.get()), [before[0], before[1] + 1]);
}

#[test]
fn senders_pay_in_proportion_and_receivers_pay_for_the_uplink() {
    let mut rig = Rig::new(&[1, 1, 1, 1]);
    let arriving = frame(4, 0x0800, &udp((WORLD, 1), (v4(4), 2), &[0; 60_000]));
    for _ in 0..1000 {
        for sender in [1, 2, 2] {
            rig.send(sender, &datagram(sender, v4(3), 60_000));
            rig.wait(12_345);
        }
        rig.send(UPLINK, &arriving);
        rig.drain(3);
        rig.drain(4);
    }
    let [once, twice, receiver, fed] = [1, 2, 3, 4].map(|port| rig.shared(port).bills.get());
    assert!((once * 3 / 2..once * 3).contains(&twice), "{once} and {twice}");
    assert!(receiver == 0 && fed > once / 2, "{receiver} and {fed}");
}

#[test]
fn an_address_belongs_to_one_port_at_a_time() {
    let mut rig = Rig::new(&[1, 1]);
    assert_eq!(rig.open(spec(2, 5), &[]), Err(Error::Occupied));
    rig.switch.close(2);
    assert_eq!(rig.open(spec(2, 5), &[]), Ok(2));
}

#[test]
fn a_closing_ports_last_packets_are_delivered() {
    let mut rig = Rig::new(&[1, 1]);
    (0..1000).for_each(|_| assert!(rig.queue(1, &datagram(1, v4(2), 40))));
    rig.switch.close(1);
    assert_eq!(rig.drain(2).len(), 1000);
}

#[test]
fn closing_either_end_of_a_wait_frees_the_other() {
    let mut rig = Rig::new(&[1, 1, 1]);
    for sender in [1, 2] {
        rig.flood(sender, &datagram(sender, v4(3), 60_000), 100);
    }
    rig.switch.close(1);
    assert_eq!(rig.drain(3).iter().filter(|packet| packet[99] == 2).count(), 4);
    rig.flood(2, &datagram(2, v4(3), 60_000), 100);
    rig.switch.close(3);
    rig.settle();
    assert_eq!(rig.clients[2].0.sender.backlog(), 0);
}
