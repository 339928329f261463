//! Random requests, against a model of what they should leave.

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};

use bulkhead_abi::fuse::{Operation, ROOT};
use fastrand::Rng;
use linux_raw_sys::errno::EEXIST;
use linux_raw_sys::general::{
    FALLOC_FL_KEEP_SIZE, FALLOC_FL_PUNCH_HOLE, FALLOC_FL_ZERO_RANGE, O_DIRECT, O_RDWR,
};
use zerocopy::IntoBytes;

use super::audit::audit;
use super::disk::{Image, MemoryDisk};
use super::rig::{MIB, Rig};
use crate::Reader;

#[derive(Clone, Default, PartialEq)]
struct File {
    data: Vec<u8>,
    xattr: Option<Vec<u8>>,
}

#[derive(Clone, Default, PartialEq)]
struct Model {
    names: BTreeMap<String, u64>,
    files: BTreeMap<u64, File>,
}

/// The high half of each byte that is written to a file.
fn mark(node: u64) -> u8 {
    (node % 15 + 1) as u8
}

fn contents(image: Image) -> Model {
    let mut reader = Reader::open(MemoryDisk::new(image, 32)).unwrap();
    let (mut model, mut offset) = (Model::default(), 0);
    while let Some(entry) = reader.next_entry(ROOT, offset).unwrap() {
        let mut data = vec![0; reader.attributes(entry.node).unwrap().size as usize];
        assert_eq!(reader.read(entry.node, 0, &mut data), Ok(data.len()));
        let xattr = reader.xattrs(entry.node).unwrap().pop().map(|(_, value)| value);
        model.files.insert(entry.node, File { data, xattr });
        model.names.insert(String::from_utf8(entry.name).unwrap(), entry.node);
        offset = entry.next_offset;
    }
    model
}

struct Trial {
    rig: Rig,
    random: Rng,
    model: Model,
    /// The nodes that have changed since the last synchronisation.
    touched: BTreeSet<u64>,
    names: u32,
}

impl Trial {
    fn new(seed: u64, buffer_blocks: usize, names: u32) -> Self {
        let (rig, random) = (Rig::new(64 * MIB, buffer_blocks), Rng::with_seed(seed));
        Trial { rig, random, model: Model::default(), touched: BTreeSet::new(), names }
    }

    fn name(&mut self) -> String {
        let number = self.random.u32(..self.names);
        format!("{number:x>width$}", width = number as usize * 37 % 256)
    }

    fn step(&mut self) {
        let (name, other) = (self.name(), self.name());
        let Some(&node) = self.model.names.get(&name) else {
            let (node, handle) = self.rig.create(ROOT, &name).unwrap();
            self.rig.release(handle).unwrap();
            self.model.names.insert(name, node);
            self.model.files.insert(node, File::default());
            self.touched.insert(node);
            return;
        };
        assert_eq!(self.rig.lookup(ROOT, &name), Ok(node));
        self.touched.insert(node);
        let displaced = self.model.names.get(&other).copied();
        match self.random.u8(..16) {
            0 => {
                self.rig.unlink(ROOT, &name).unwrap();
                self.model.names.remove(&name);
                self.rig.forget(node);
            }
            1 if displaced != Some(node) => {
                self.rig.rename((ROOT, &name), (ROOT, &other), 0).unwrap();
                self.model.names.remove(&name);
                self.model.names.insert(other, node);
                self.touched.extend(displaced);
            }
            2 => {
                let linked = self.rig.named(Operation::Link, ROOT, node.as_bytes(), &other);
                assert_eq!(linked.err(), displaced.map(|_| EEXIST));
                self.model.names.entry(other).or_insert(node);
            }
            3 => {
                let value = vec![self.random.u8(..); self.random.usize(..9000)];
                self.rig.set_xattr(node, "user.a", &value, 0).unwrap();
                self.model.files.get_mut(&node).unwrap().xattr = Some(value);
            }
            _ => (0..3).for_each(|_| self.use_contents(node)),
        }
        self.model.files.retain(|node, _| self.model.names.values().any(|named| named == node));
    }

    fn use_contents(&mut self, node: u64) {
        let Trial { rig, random, model, .. } = self;
        let (handle, data) =
            (rig.open(node, O_RDWR).unwrap(), &mut model.files.get_mut(&node).unwrap().data);
        let unit = [1, 512, 4096][random.usize(..3)];
        let longest = [5000, 20_000, 150_000][random.usize(..3)];
        let start = random.usize(..=100_000.min(data.len() + 20_000)) / unit * unit;
        let length = random.usize(1..longest).next_multiple_of(unit);
        let (end, flags) = (start + length, if random.u8(..3) == 0 { O_DIRECT } else { 0 });
        let grow =
            |data: &mut Vec<u8>| data.extend_from_slice(&vec![0; end.saturating_sub(data.len())]);
        let present = |data: &[u8]| start.min(data.len())..end.min(data.len());
        match random.u8(..8) {
            0..4 => {
                let new = vec![mark(node) << 4 | random.u8(..16); length];
                assert_eq!(rig.write(handle, start as u64, &new, flags), Ok(length as u32));
                grow(data);
                data[start..end].copy_from_slice(&new);
            }
            4 => {
                rig.truncate(node, start as u64).unwrap();
                grow(data);
                data.truncate(start);
            }
            5 => {
                let action = [0, FALLOC_FL_PUNCH_HOLE, FALLOC_FL_ZERO_RANGE][random.usize(..3)];
                let keeps_size = action == FALLOC_FL_PUNCH_HOLE || random.bool();
                let mode = action | if keeps_size { FALLOC_FL_KEEP_SIZE } else { 0 };
                rig.allocate(handle, start as u64, length as u64, mode).unwrap();
                if !keeps_size {
                    grow(data);
                }
                if action != 0 {
                    let cleared = present(data);
                    data[cleared].fill(0);
                }
            }
            _ => {
                let mut read = rig.read(handle, start as u64, length as u32 / 2, flags).unwrap();
                let rest = length - length / 2;
                read.append(
                    &mut rig.read(handle, (end - rest) as u64, rest as u32, flags).unwrap(),
                );
                assert!(read == data[present(data)]);
            }
        }
        rig.release(handle).unwrap();
    }

    fn check_cut(&self, image: Image) {
        audit(image.clone());
        let found = contents(image);
        for (name, node) in self.model.names.iter().filter(|(_, node)| !self.touched.contains(node))
        {
            assert_eq!(found.names.get(name), Some(node));
            assert!(found.files[node] == self.model.files[node]);
        }
        for (&node, file) in &found.files {
            assert!(
                file.data.iter().step_by(509).all(|&byte| byte == 0 || byte >> 4 == mark(node))
            );
        }
    }
}

#[test]
fn random_requests_leave_what_the_model_has() {
    for (seed, buffer_blocks, names) in [(1, 32, 6), (2, 288, 150)] {
        let mut trial = Trial::new(seed, buffer_blocks, names);
        for _ in 0..4 {
            (0..300).for_each(|_| trial.step());
            trial.rig.server.commit().unwrap();
            audit(trial.rig.image());
            assert!(contents(trial.rig.image()) == trial.model);
        }
    }
}

#[test]
fn a_power_cut_loses_nothing_synchronised_and_shows_no_old_bytes() {
    let mut cuts = 0;
    for seed in 0..12 {
        let mut trial = Trial::new(seed, 32, 14);
        trial.rig.disk.borrow_mut().chance = Some(Rng::with_seed(seed));
        for _ in 0..150 {
            trial.step();
            let synchronises = trial.random.u8(..4) == 0;
            if synchronises {
                trial.rig.sync_data(0).unwrap();
            }
            let images = core::mem::take(&mut trial.rig.disk.borrow_mut().cuts);
            cuts += images.len();
            images.into_iter().for_each(|image| trial.check_cut(image));
            if synchronises {
                trial.touched.clear();
            }
        }
    }
    assert!(cuts > 400);
}
