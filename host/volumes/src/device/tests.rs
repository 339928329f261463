use std::io::{Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};

use bulkhead_abi::storage::SLOT_SIZE;
use zerocopy::IntoBytes;

use super::wire::{Failure, READ, REQUEST_MAGIC, Reply, Request, WRITE, WRITE_ZEROES};
use super::*;

const BLOCK: usize = BLOCK_SIZE as usize;
const INVALID: Result<Vec<u8>, u32> = Err(Failure::Invalid as u32);

struct Client(UnixStream);

impl Client {
    fn of(device: &Device) -> Self {
        let mut socket = UnixStream::from(device.connect(Durability::Durable).unwrap());
        socket.write_all(b"\0\0\0\x03IHAVEOPT\0\0\0\x07\0\0\0\x06\0\0\0\0\0\0").unwrap();
        let mut greeting_and_answers = [0; 18 + 3 * 20 + 12 + 14];
        socket.read_exact(&mut greeting_and_answers).unwrap();
        Self(socket)
    }

    /// What it writes is all sevens.
    fn ask(&mut self, command: u16, offset: u64, length: usize) -> Result<Vec<u8>, u32> {
        let request = Request {
            magic: REQUEST_MAGIC.into(),
            flags: 0.into(),
            command: command.into(),
            cookie: offset.into(),
            offset: offset.into(),
            length: (length as u32).into(),
        };
        let data = vec![7; if command == WRITE { length } else { 0 }];
        self.0.write_all(&[request.as_bytes(), &data].concat()).unwrap();
        let reply: Reply = handshake::receive(&self.0).unwrap();
        assert_eq!(reply.cookie, offset);
        if reply.error != 0 {
            return Err(reply.error.get());
        }
        let mut data = vec![0; if command == READ { length } else { 0 }];
        self.0.read_exact(&mut data).unwrap();
        Ok(data)
    }
}

fn disk(device: &Device, blocks: u64) -> (File, Slot) {
    let file = tempfile::tempfile().unwrap();
    file.set_len(blocks * BLOCK_SIZE).unwrap();
    (file.try_clone().unwrap(), device.insert(file, Durability::Durable).unwrap())
}

#[test]
fn each_slot_has_its_own_file() {
    let device = Device::default();
    let (mut client, first, second) = (Client::of(&device), disk(&device, 512), disk(&device, 512));
    client.ask(WRITE, SLOT_SIZE + BLOCK_SIZE, 300 * BLOCK).unwrap();
    assert_eq!(client.ask(READ, SLOT_SIZE + BLOCK_SIZE, 300 * BLOCK), Ok(vec![7; 300 * BLOCK]));
    assert_eq!(client.ask(READ, BLOCK_SIZE, BLOCK), Ok(vec![0; BLOCK]));
    let mut edge = [1; 2];
    second.0.read_exact_at(&mut edge, BLOCK_SIZE - 1).unwrap();
    assert_eq!((edge, first.0.metadata().unwrap().blocks()), ([0, 7], 0));
}

#[test]
fn nothing_reaches_past_a_disk_or_into_an_empty_slot() {
    let device = Device::default();
    let (mut client, (file, slot)) = (Client::of(&device), disk(&device, 2));
    for command in [READ, WRITE, WRITE_ZEROES] {
        for offset in [BLOCK_SIZE, SLOT_SIZE - BLOCK_SIZE, SLOT_SIZE, u64::MAX] {
            assert_eq!(client.ask(command, offset, 2 * BLOCK), INVALID);
        }
    }
    drop(slot);
    assert_eq!(client.ask(WRITE, 0, BLOCK), INVALID);
    let metadata = file.metadata().unwrap();
    assert_eq!((metadata.len(), metadata.blocks()), (2 * BLOCK_SIZE, 0));
}

#[test]
fn barriers_and_reservations_change_no_byte() {
    let device = Device::default();
    let (mut client, (file, _slot)) = (Client::of(&device), disk(&device, 64));
    client.ask(WRITE, 0, BLOCK).unwrap();
    client.ask(WRITE_ZEROES, 0, 64 * BLOCK).unwrap();
    client.ask(WRITE, SLOT_SIZE - BLOCK_SIZE, BLOCK).unwrap();
    assert_eq!(client.ask(READ, 0, BLOCK), Ok(vec![7; BLOCK]));
    let metadata = file.metadata().unwrap();
    assert_eq!(metadata.len(), 64 * BLOCK_SIZE);
    assert!(metadata.blocks() * 512 >= metadata.len());
}

#[test]
fn a_failed_sync_fails_the_barrier_of_that_slot_alone() {
    let device = Device::default();
    let unsyncable = File::open("/dev/null").unwrap();
    let slots = (device.insert(unsyncable, Durability::Durable).unwrap(), disk(&device, 1).1);
    let mut client = Client::of(&device);
    let mut barrier =
        |slot: &Slot| client.ask(WRITE, u64::from(slot.index + 1) * SLOT_SIZE - BLOCK_SIZE, BLOCK);
    assert_eq!(barrier(&slots.0), Err(Failure::Io as u32));
    assert_eq!(barrier(&slots.1), Ok(Vec::new()));
}

#[test]
fn the_volumes_device_does_not_reach_a_spilled_file() {
    let (device, file) = (Device::default(), tempfile::tempfile().unwrap());
    file.set_len(BLOCK_SIZE).unwrap();
    let _slot = device.insert(file, Durability::Scratch).unwrap();
    assert_eq!(Client::of(&device).ask(READ, 0, BLOCK), INVALID);
}
