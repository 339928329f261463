//! The types that a system call's handler takes. Its signature both decodes the registers and tells
//! `--trace` how to print them.

use crate::{Input, Output, UserAddress, UserPointer, UserString};

pub type Names = &'static [(u64, &'static str)];

/// Builds [`Names`] from constants that are in scope.
#[macro_export]
macro_rules! names {
    ($($name:ident),* $(,)?) => { &[$(($name as u64, stringify!($name))),*] };
}

/// How a register is printed.
#[derive(Clone, Copy)]
pub enum Form {
    /// The low half, signed.
    Int,
    Long,
    Unsigned,
    Octal,
    Address,
    /// A pointer to a NUL-terminated string.
    String,
    /// A pointer to a null-terminated array of strings.
    Strings,
    /// A pointer to as many bytes as the next argument says.
    Input,
    /// A pointer to as many bytes as the call returns.
    Output,
    /// The low half as one of these values, or else as an `Int`.
    Choice(Names),
    /// The bits under `mask` as one of `choice`, and then the others as a set of `flags`.
    Flags {
        mask: u64,
        choice: Names,
        flags: Names,
    },
}

impl Form {
    pub const fn flags(flags: Names) -> Self {
        Form::Flags { mask: 0, choice: &[], flags }
    }
}

pub trait Argument {
    const FORM: Form;

    /// Checks nothing: the handler decides in which order Linux would find faults.
    fn from_register(value: u64) -> Self;
}

/// Implements [`Argument`] for a type, from its [`Form`] and a conversion.
#[macro_export]
macro_rules! argument {
    ($type:ty, $form:expr, $convert:expr) => {
        impl $crate::Argument for $type {
            const FORM: $crate::Form = $form;

            #[inline(always)]
            fn from_register(value: u64) -> Self {
                let convert: fn(u64) -> Self = $convert;
                convert(value)
            }
        }
    };
}

argument!(i32, Form::Int, |value| value as i32);
argument!(u32, Form::Int, |value| value as u32);
argument!(i64, Form::Long, |value| value as i64);
argument!(u64, Form::Unsigned, |value| value);
argument!(usize, Form::Unsigned, |value| value as usize);
argument!(UserAddress, Form::Address, UserAddress);
argument!(UserString, Form::String, |value| UserString(UserAddress(value)));
argument!(Input, Form::Input, |value| Input(UserAddress(value)));
argument!(Output, Form::Output, |value| Output(UserAddress(value)));

impl<T> Argument for UserPointer<T> {
    const FORM: Form = Form::Address;

    #[inline(always)]
    fn from_register(value: u64) -> Self {
        UserAddress(value).cast()
    }
}
