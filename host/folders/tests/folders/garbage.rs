use std::fs;
use std::os::unix::fs::MetadataExt;

use bulkhead_abi::fuse::{Operation, Reply};
use zerocopy::FromBytes;

use crate::client::message;
use crate::setting::{Place, alone, as_user, limit};

struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) as usize % bound
    }

    /// Mostly of words and names that mean something, so that many requests get far.
    fn body(&mut self) -> Vec<u8> {
        const WORDS: [u64; 12] =
            [0, 0, 0, 1, 1, 2, 3, 8, 0o26777, i64::MAX as u64, u64::MAX, 0o106777];
        const NAMES: [&str; 7] = ["a", "b", "c", "link", "..", "../outside/file", "user.a"];
        let mut body = Vec::new();
        for _ in 0..[0, 1, 2, 2, 5, 6, 11][self.below(7)] {
            body.extend(WORDS[self.below(WORDS.len())].to_ne_bytes());
        }
        for _ in 0..self.below(3) {
            body.extend(NAMES[self.below(NAMES.len())].bytes().chain([0]));
        }
        body
    }
}

fn send_garbage() {
    let mut random = Random(1);
    let mut successes = 0;
    for _ in 0..20 {
        let (place, mut client) = Place::new();
        client.create(1, "a", 0o644).unwrap();
        client.symlink("link", "../outside/file").unwrap();
        for _ in 0..2000 {
            // These would only wait for the disk.
            let operation =
                Some(random.below(52) as u32).filter(|number| ![20, 30, 50].contains(number));
            let node = [1, 1, 1, 2, 2, 3, 4, 5, 0][random.below(9)];
            let mut request = message(operation.unwrap_or(0), node, &[&random.body()]);
            if random.below(20) == 0 {
                request.truncate(random.below(request.len()));
            }
            let mut reply = vec![9];
            client.0.serve(&request, &mut reply);
            match Reply::read_from_prefix(&reply[1..]) {
                Ok((header, rest)) => {
                    assert_eq!((reply[0], header.length as usize), (9, reply.len() - 1));
                    assert!(header.error == 0 || header.error < 0 && rest.is_empty());
                    successes += usize::from(header.error == 0);
                }
                Err(_) => assert_eq!((operation, reply.len()), (Some(Operation::Forget as u32), 1)),
            }
        }
        place.assert_outside_untouched();
        for entry in fs::read_dir(place.at("")).unwrap() {
            let made = entry.unwrap().metadata().unwrap();
            assert!(made.is_file() || made.is_dir() || made.is_symlink());
            assert_eq!(made.mode() & 0o7000, 0);
        }
    }
    assert!(successes > 1000, "{successes}");
}

#[test]
fn garbage_gets_a_well_formed_reply_and_does_no_harm() {
    alone(|| {
        limit(rustix::process::Resource::Fsize, 1 << 20);
        send_garbage();
        as_user(send_garbage);
    });
}
