//! The names that a program gives to its anonymous memory. See `PR_SET_VMA` in prctl(2).

use alloc::sync::Arc;
use alloc::vec::Vec;

use bulkhead_base::{Errno, Result};

use crate::space::pages;
use crate::{AddressSpace, Marks};

const SHIFT: u32 = Marks::LABEL.bits().trailing_zeros();
const MOST_LABELS: usize = 1024;

/// A mapping's marks hold a place in this list, counted from one. Forks share it until one adds to it.
// GAP: a name stays until `execve`, used or not, and there is room for `MOST_LABELS` different ones.
#[derive(Clone, Default)]
pub(crate) struct Labels(Option<Arc<Vec<Arc<[u8]>>>>);

impl Labels {
    pub fn of(&self, marks: Marks) -> Option<&[u8]> {
        let number = (marks & Marks::LABEL).bits() >> SHIFT;
        Some(self.0.as_ref()?.get((number as usize).checked_sub(1)?)?)
    }

    fn marks_for(&mut self, label: &[u8]) -> Result<Marks> {
        let list = self.0.get_or_insert_default();
        let index = list.iter().position(|known| **known == *label).unwrap_or(list.len());
        if index == MOST_LABELS {
            return Err(Errno::ENOMEM);
        }
        if index == list.len() {
            Arc::make_mut(list).push(label.into());
        }
        Ok(Marks::from_bits_retain((index as u64 + 1) << SHIFT))
    }
}

impl AddressSpace {
    pub fn label(&self, address: u64, size: u64, label: Option<&[u8]>) -> Result<()> {
        let is_fit = |byte: &u8| matches!(byte, b' '..=b'~') && !b"\\`$[]".contains(byte);
        if !label.unwrap_or_default().iter().all(is_fit) {
            return Err(Errno::EINVAL);
        }
        let (range, mut layout) = (pages(address, size, Errno::ENOMEM)?, self.layout.lock());
        let marks = label.map_or(Ok(Marks::empty()), |label| layout.labels.marks_for(label))?;
        self.for_each_part(range, &mut |part| match layout.object_of(part) {
            Some(_) => Err(Errno::EBADF),
            None => self.mark(&mut layout, part, Marks::LABEL, marks),
        })
    }
}
