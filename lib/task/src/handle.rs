//! What all handles have in common.

use bulkhead_abi::call::{Call, Handle, Rights};

use crate::{Result, raw::harmless};

pub trait Capability: Sized {
    /// Takes over a handle. One of the wrong kind makes every call fail, and does no harm.
    fn adopt(handle: Handle) -> Self;

    fn handle(&self) -> Handle;

    fn duplicate(&self, rights: Rights) -> Result<Self> {
        create(Call::HandleDuplicate, [self.handle().0, rights.bits().into()])
    }
}

/// Makes a call that returns a new handle.
pub fn create<T: Capability, const N: usize>(call: Call, arguments: [u64; N]) -> Result<T> {
    harmless(call, arguments).map(|handle| T::adopt(Handle(handle)))
}

pub fn optional(capability: Option<&impl Capability>) -> u64 {
    capability.map_or(Handle::NONE, Capability::handle).0
}

macro_rules! capability {
    ($(#[$meta:meta])* $name:ident) => {
        $(#[$meta])*
        #[derive(Debug)]
        pub struct $name(pub(crate) u64);

        impl $crate::Capability for $name {
            fn adopt(handle: bulkhead_abi::call::Handle) -> Self {
                Self(handle.0)
            }

            fn handle(&self) -> bulkhead_abi::call::Handle {
                bulkhead_abi::call::Handle(self.0)
            }
        }

        impl Drop for $name {
            fn drop(&mut self) {
                // This fails only for a handle that is gone already.
                let _ = $crate::raw::harmless(bulkhead_abi::call::Call::HandleClose, [self.0]);
            }
        }
    };
}
pub(crate) use capability;
