//! `--trace`: a line for each system call, as strace prints it.

use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::{self, Write};
use core::mem::MaybeUninit;

use bulkhead_base::{Errno, Form, Names, Result, UserAddress, UserString};
use bulkhead_process::{Process, Task};

use crate::handler::Signature;
use crate::table;

const SHOWN_BYTES: usize = 32;
const SHOWN_STRINGS: usize = 32;
const SHOWN_PATH: usize = 256;

const MISSING: Signature = Signature { arguments: &[Form::Address; 6], result: Form::Long };

pub fn dispatch(task: &mut Task) -> Result<u64> {
    let (number, values, id) = (task.call_number() as u32, task.call_arguments(), task.thread.id());
    let description = table::describe(number);
    let signature = description.and_then(|call| call.signature).unwrap_or(MISSING);
    let show = |index: usize, size: Option<u64>| {
        alloc::format!("{}", Shown { form: signature.arguments[index], value: values[index], size })
    };
    // The call may change what its arguments point to, or replace the program.
    let input_size = |index: usize| {
        values.get(index + 1).copied().filter(|_| matches!(signature.arguments[index], Form::Input))
    };
    let mut arguments: Vec<String> =
        (0..signature.arguments.len()).map(|index| show(index, input_size(index))).collect();
    let say = |task: &Task, arguments: &[String], result: fmt::Arguments| {
        let who =
            fmt::from_fn(
                |out| if id == Process::FIRST { Ok(()) } else { write!(out, "[pid {id:>5}] ") },
            );
        let name = fmt::from_fn(|out| match description {
            Some(call) => out.write_str(call.name),
            None => write!(out, "syscall_{number:#x}"),
        });
        task.process().sponsor.say(
            &task.caller.sleeper,
            &alloc::format!("{who}{name}({}) = {result}\n", arguments.join(", ")),
        );
    };
    if description.is_some_and(|call| matches!(call.name, "exit" | "exit_group")) {
        say(task, &arguments, format_args!("?"));
        return table::dispatch(task);
    }

    let result = table::dispatch(task);
    match result {
        Ok(value) => {
            if let Some(index) =
                signature.arguments.iter().position(|form| matches!(form, Form::Output))
            {
                arguments[index] = show(index, Some(value));
            }
            say(
                task,
                &arguments,
                format_args!("{}", Shown { form: signature.result, value, size: None }),
            );
        }
        Err(errno) => {
            let value = if errno.restarts() { "?" } else { "-1" };
            let (name, text) = errno.describe();
            say(task, &arguments, format_args!("{value} {name} ({text})"));
        }
    }
    result
}

struct Shown {
    form: Form,
    value: u64,
    /// Of a buffer whose contents mean something.
    size: Option<u64>,
}

impl fmt::Display for Shown {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (value, pointer) = (self.value, UserAddress(self.value));
        match self.form {
            Form::Int => write!(out, "{}", value as i32),
            Form::Long => write!(out, "{}", value as i64),
            Form::Unsigned => write!(out, "{value}"),
            Form::Octal => write!(out, "0{:02o}", value as u32),
            Form::Address => address(out, pointer),
            Form::String => string(out, pointer, SHOWN_PATH),
            Form::Strings => strings(out, pointer),
            Form::Input | Form::Output => buffer(out, pointer, self.size),
            Form::Choice(names) => choice(out, names, value),
            Form::Flags { mask, choice: names, flags } => {
                let has_choice = name_of(names, value & mask).is_some() || value & mask != 0;
                if has_choice {
                    choice(out, names, value & mask)?;
                }
                flag_set(out, flags, u64::from(value as u32) & !mask, has_choice)
            }
        }
    }
}

fn name_of(names: Names, value: u64) -> Option<&'static str> {
    names.iter().find(|name| name.0 as u32 == value as u32).map(|name| name.1)
}

fn choice(out: &mut impl Write, names: Names, value: u64) -> fmt::Result {
    match name_of(names, value) {
        Some(name) => out.write_str(name),
        None => write!(out, "{}", value as i32),
    }
}

fn flag_set(out: &mut impl Write, names: Names, mut rest: u64, follows_text: bool) -> fmt::Result {
    let mut separator = if follows_text { "|" } else { "" };
    for &(bits, name) in names {
        if bits != 0 && rest & bits == bits {
            write!(out, "{}{name}", core::mem::replace(&mut separator, "|"))?;
            rest &= !bits;
        }
    }
    match (rest, separator) {
        (0, "") => out.write_str(name_of(names, 0).unwrap_or("0")),
        (0, _) => Ok(()),
        _ => write!(out, "{separator}{rest:#x}"),
    }
}

fn address(out: &mut impl Write, pointer: UserAddress) -> fmt::Result {
    if pointer.is_null() { out.write_str("NULL") } else { write!(out, "{:#x}", pointer.0) }
}

fn buffer(out: &mut impl Write, pointer: UserAddress, size: Option<u64>) -> fmt::Result {
    let mut bytes = [0; SHOWN_BYTES];
    match size.map(|size| {
        (
            size,
            pointer.slice(SHOWN_BYTES.min(size as usize)).and_then(|slice| slice.read(&mut bytes)),
        )
    }) {
        Some((size, Ok(count))) => quoted(out, &bytes[..count], size > count as u64),
        _ => address(out, pointer),
    }
}

fn string(out: &mut impl Write, pointer: UserAddress, limit: usize) -> fmt::Result {
    match UserString(pointer).read(&mut [MaybeUninit::uninit(); SHOWN_PATH + 1][..=limit]) {
        Ok(text) => quoted(out, text, false),
        Err(Errno::ENAMETOOLONG) => buffer(out, pointer, Some(u64::MAX)),
        Err(_) => address(out, pointer),
    }
}

fn strings(out: &mut impl Write, pointer: UserAddress) -> fmt::Result {
    let element = |index| pointer.cast::<UserAddress>().element(index).read();
    if element(0).is_err() {
        return address(out, pointer);
    }
    out.write_str("[")?;
    for (index, text) in
        (0..).map_while(|index| element(index).ok().filter(|text| !text.is_null())).enumerate()
    {
        out.write_str(if index == 0 { "" } else { ", " })?;
        if index == SHOWN_STRINGS {
            return out.write_str("...]");
        }
        string(out, text, SHOWN_BYTES)?;
    }
    out.write_str("]")
}

/// Nothing that a terminal would act on gets through.
fn quoted(out: &mut impl Write, bytes: &[u8], is_cut: bool) -> fmt::Result {
    out.write_char('"')?;
    for (index, &byte) in bytes.iter().enumerate() {
        match byte {
            b'"' | b'\\' | b'\n' | b'\r' | b'\t' => write!(out, "{}", byte.escape_ascii()),
            b' '..=b'~' => out.write_char(byte.into()),
            _ if matches!(bytes.get(index + 1), Some(b'0'..=b'7')) => write!(out, "\\{byte:03o}"),
            _ => write!(out, "\\{byte:o}"),
        }?;
    }
    out.write_str(if is_cut { "\"..." } else { "\"" })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(form: Form, value: u64, size: Option<u64>) -> String {
        Shown { form, value, size }.to_string()
    }

    #[test]
    fn control_characters_are_escaped_and_long_buffers_cut() {
        let bytes = b"a\"\x1b[0m\n\x001\xff......................................";
        assert_eq!(
            shown(Form::Input, bytes.as_ptr() as u64, Some(10)),
            r#""a\"\33[0m\n\0001\377""#
        );
        assert!(shown(Form::Input, bytes.as_ptr() as u64, Some(33)).ends_with("\"..."));
    }

    #[test]
    fn flags_without_names_are_shown_as_a_number() {
        let form = Form::Flags { mask: 3, choice: &[(0, "READ")], flags: &[(4, "FOUR")] };
        assert_eq!(
            [0, 4, 13].map(|value| shown(form, value, None)),
            ["READ", "READ|FOUR", "1|FOUR|0x8"]
        );
        assert_eq!(shown(Form::flags(&[(4, "FOUR")]), 0, None), "0");
    }
}
