//! A Signal on a Port: a ring is kept until somebody waits.

use std::sync::Arc;

use loom::sync::{Condvar, Mutex};

#[derive(Clone, Default)]
pub struct Doorbell(Arc<(Mutex<bool>, Condvar)>);

impl Doorbell {
    pub fn ring_if(&self, is_asked_for: bool) {
        if is_asked_for {
            *self.0.0.lock().unwrap() = true;
            self.0.1.notify_one();
        }
    }

    pub fn wait(&self) {
        let mut has_rung = self.0.0.lock().unwrap();
        while !std::mem::take(&mut *has_rung) {
            has_rung = self.0.1.wait(has_rung).unwrap();
        }
    }
}
