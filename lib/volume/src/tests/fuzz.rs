//! Any requests from three clients, who come and go, on a volume that is small enough to fill.

use alloc::vec::Vec;

use bulkhead_abi::fuse::{Operation, ROOT, Reply};
use bulkhead_fuzz::fuse::{Client, operations};
use zerocopy::FromBytes;

use super::audit::audit;
use super::rig::{MIB, Rig, Sheet};

const READER: u32 = 3;

#[test]
fn the_volume_stays_sound_and_a_reader_changes_nothing() {
    let operations = operations();
    let tally = bulkhead_fuzz::run(10, |case| {
        let mut rig = Rig::new(case.pick(&[8, 8, 64]) * MIB, 32);
        if case.bool() {
            let (_, ballast) = rig.create(ROOT, "ballast").unwrap();
            let blocks = rig.free_blocks().saturating_sub(case.u64(..300));
            _ = rig.allocate(ballast, 0, blocks * 4096, 0);
        }
        let mut clients: [Client; 3] = Default::default();
        for now in 0..case.u64(100..1000) {
            let number = case.pick(&[1, 1, 1, 1, 2, 2, READER]);
            let operation = case.pick(&operations);
            let client = &mut clients[number as usize - 1];
            if case.one_in(200) {
                rig.server.connect(number, number == READER);
                *client = Client::default();
            }
            // These free what the writers have unlinked.
            let lets_go = [Operation::Forget, Operation::Release, Operation::ReleaseDirectory];
            let was_dirty = rig.server.is_dirty() || lets_go.contains(&operation);
            let request = client.request(case, operation);
            let mut sheet = Sheet { bytes: request.clone(), fetched: 0 };
            let served = rig.server.serve(number, &mut sheet, request.len(), now).unwrap();
            let length = Reply::read_from_prefix(&sheet.bytes).unwrap().0.length as usize;
            let reply: Vec<u8> = sheet.bytes.get(..length).unwrap_or_default().into();
            client.hear(case, &request, &reply);

            assert_eq!(rig.server.failure(), None, "{operation:?}");
            let has_changed = served.has_changed || rig.server.is_dirty() && !was_dirty;
            assert!(number != READER || !has_changed, "{operation:?}");
            if case.one_in(300) {
                // As after a crash.
                audit(rig.image());
            }
        }
        rig.server.commit().unwrap();
        audit(rig.image());
    });
    tally.assert_depth(25, 28);
}
