//! A disk in memory that can lose power.

use alloc::collections::BTreeMap;
use alloc::rc::Rc;
use alloc::vec;
use alloc::vec::Vec;
use core::cell::RefCell;
use core::ops::Range;

use bulkhead_disk::{BLOCK_SIZE, Block, Disk, Failed, Run};
use fastrand::Rng;

#[derive(Clone, Default)]
pub struct Image {
    pub blocks: u64,
    pub reserved: u64,
    pub contents: BTreeMap<u64, Rc<Block>>,
}

#[derive(Default)]
pub struct State {
    pub image: Image,
    /// The earlier values of blocks that were written since the last flush.
    unflushed: Vec<(u64, Option<Rc<Block>>)>,
    pub host_room: Option<u64>,
    pub fails_writes: bool,
    /// Reads, writes and flushes.
    pub calls: [usize; 3],
    /// With this, some writes leave in `cuts` what a power cut would.
    pub chance: Option<Rng>,
    pub cuts: Vec<Image>,
}

impl State {
    pub fn cut(&self, random: &mut Rng) -> Image {
        let mut image = self.image.clone();
        let losses = random.u8(..=4);
        for (block, earlier) in self.unflushed.iter().rev() {
            let bytes = Rc::make_mut(image.contents.get_mut(block).unwrap());
            let earlier = earlier.as_deref().unwrap_or(&[0; BLOCK_SIZE]);
            for at in (0..BLOCK_SIZE).step_by(512).filter(|_| random.u8(..4) < losses) {
                bytes[at..at + 512].copy_from_slice(&earlier[at..at + 512]);
            }
        }
        image
    }
}

pub struct MemoryDisk {
    pub state: Rc<RefCell<State>>,
    buffer: Vec<Block>,
}

impl MemoryDisk {
    pub fn new(image: Image, buffer_blocks: usize) -> Self {
        let state = Rc::new(RefCell::new(State { image, ..State::default() }));
        MemoryDisk { state, buffer: vec![[0xee; BLOCK_SIZE]; buffer_blocks] }
    }
}

fn each_block(runs: &[Run]) -> impl Iterator<Item = (u64, usize)> {
    runs.iter().flat_map(|run| (run.block..).zip(run.buffer_block..).take(run.count))
}

impl Disk for MemoryDisk {
    fn blocks(&self) -> u64 {
        self.state.borrow().image.blocks
    }

    fn buffer(&mut self) -> &mut [Block] {
        &mut self.buffer
    }

    fn read(&mut self, runs: &[Run]) -> Result<(), Failed> {
        let state = &mut *self.state.borrow_mut();
        state.calls[0] += 1;
        for (block, slot) in each_block(runs) {
            assert!(block < state.image.blocks);
            self.buffer[slot] = state.image.contents.get(&block).map_or([0; BLOCK_SIZE], |it| **it);
        }
        Ok(())
    }

    fn write(&mut self, runs: &[Run]) -> Result<(), Failed> {
        let state = &mut *self.state.borrow_mut();
        state.calls[1] += 1;
        if state.fails_writes {
            return Err(Failed);
        }
        for (block, slot) in each_block(runs) {
            assert!(block < state.image.reserved);
            let earlier = state.image.contents.insert(block, Rc::new(self.buffer[slot]));
            state.unflushed.push((block, earlier));
        }
        if let Some(mut random) = state.chance.take() {
            if random.u8(..4) == 0 {
                let cut = state.cut(&mut random);
                state.cuts.push(cut);
            }
            state.chance = Some(random);
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<(), Failed> {
        let state = &mut *self.state.borrow_mut();
        state.calls[2] += 1;
        state.unflushed.clear();
        Ok(())
    }

    fn reserve(&mut self, blocks: Range<u64>) -> Result<(), Failed> {
        let state = &mut *self.state.borrow_mut();
        assert!(blocks.start <= state.image.reserved && blocks.end <= state.image.blocks);
        if state.host_room.is_some_and(|room| blocks.end > room) {
            return Err(Failed);
        }
        state.image.reserved = state.image.reserved.max(blocks.end);
        Ok(())
    }
}
