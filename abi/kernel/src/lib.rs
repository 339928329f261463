//! What the kernel and the programs above it agree on. Layouts and numbers only, no logic.

#![no_std]
#![forbid(unsafe_code)]

/// Declares a `repr(C)` struct without padding, for which every bit pattern is a value.
#[macro_export]
macro_rules! plain {
    ($($(#[$meta:meta])* pub struct $name:ident $body:tt)*) => {$(
        $(#[$meta])*
        #[repr(C)]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[derive(zerocopy::FromBytes, zerocopy::IntoBytes)]
        #[derive(zerocopy::Immutable, zerocopy::KnownLayout)]
        pub struct $name $body
    )*};
}

/// Declares an enum that crosses a boundary as a number. Zero is never a variant.
#[macro_export]
macro_rules! numbered {
    ($(#[$meta:meta])* pub enum $name:ident {
        $(#[$first_meta:meta])* $first:ident, $($(#[$rest_meta:meta])* $rest:ident,)*
    }) => {
        $(#[$meta])*
        #[repr(u32)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name {
            $(#[$first_meta])* $first = 1,
            $($(#[$rest_meta])* $rest,)*
        }

        impl $name {
            #[inline]
            pub fn from_number(number: u64) -> Option<Self> {
                const ALL: &[$name] = &[$name::$first, $($name::$rest),*];
                ALL.get(number.wrapping_sub(1) as usize).copied()
            }
        }
    };
}

/// Declares a set of flags that can be a field of a `plain!` struct.
#[macro_export]
macro_rules! flags {
    ($(#[$meta:meta])* pub struct $name:ident $body:tt) => {
        $(#[$meta])*
        #[repr(transparent)]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[derive(zerocopy::FromBytes, zerocopy::IntoBytes)]
        #[derive(zerocopy::Immutable, zerocopy::KnownLayout)]
        pub struct $name(u32);

        bitflags::bitflags! { impl $name: u32 $body }
    };
}

pub mod boot;
pub mod call;
pub mod layout;
