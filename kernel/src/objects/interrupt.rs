//! An interrupt vector, bound to a Signal.

use bulkhead_kernel_abi::call::Error;

use super::{Budget, Signal};
use crate::Result;
use crate::arch::{Lock, Vector};
use crate::pages::{Object, Ref};

static BOUND: Lock<[Option<Ref<Signal>>; 256]> = Lock::new([const { None }; _]);

pub struct Interrupt(pub Vector);

impl Object for Interrupt {}

impl Interrupt {
    pub fn new(budget: &Ref<Budget>, signal: Ref<Signal>) -> Result<Ref<Interrupt>> {
        let mut bound = BOUND.lock();
        let vector = { Vector::DEVICES }.find(|&vector| bound[usize::from(vector)].is_none());
        let vector = vector.ok_or(Error::LimitReached)?;
        bound[usize::from(vector)] = Some(signal);
        drop(bound);
        Ref::new(budget, Interrupt(Vector(vector)))
    }

    pub fn deliver(vector: Vector) {
        let signal = BOUND.lock()[usize::from(vector.0)].clone();
        signal.inspect(|signal| _ = signal.raise());
    }
}

impl Drop for Interrupt {
    fn drop(&mut self) {
        BOUND.lock()[usize::from(self.0.0)] = None;
    }
}
