//! A new program's arguments, and the stack that holds them (System V ABI for x86-64, 3.4.1).

use alloc::vec::Vec;

use bulkhead_abi::layout::PAGE_SIZE;
use bulkhead_base::{Credentials, Errno, Result, UserPointer, UserString, random};
use linux_raw_sys::auxvec::*;
use zerocopy::IntoBytes;

use crate::{AddressSpace, Landmarks};

/// Linux's `MAX_ARG_STRLEN`, NUL included.
const MAX_STRING: usize = 32 * PAGE_SIZE as usize;
const PLATFORM: &[u8] = b"x86_64\0";
const HAS_FSGSBASE: u64 = 1 << 1;
/// What every x86-64 CPU has of CPUID leaf 1's `edx`. Asking costs a virtual machine an exit.
const BASIC_FEATURES: u64 = 0x078b_fbfd;
/// Room for a signal frame with all the vector state that the kernel enables.
const SIGNAL_STACK_SIZE: u64 = 3632;

/// NUL-terminated strings, one after another.
#[derive(Default)]
pub struct Strings {
    bytes: Vec<u8>,
    /// Of each, with its NUL.
    lengths: Vec<u32>,
}

impl Strings {
    pub fn push(&mut self, string: &[u8]) -> Result<()> {
        self.bytes.try_reserve(string.len() + 1)?;
        self.lengths.try_reserve(1)?;
        self.bytes.extend_from_slice(string);
        self.bytes.push(0);
        self.lengths.push(string.len() as u32 + 1);
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.bytes[..];
        self.lengths.iter().filter_map(move |&length| {
            rest.split_off(..length as usize)?.split_last().map(|(_, string)| string)
        })
    }

    /// What they take on the stack, pointers included.
    fn size(&self) -> usize {
        self.bytes.len() + 8 * self.lengths.len()
    }

    /// Copies in a null-terminated array, unless it takes more than `room`.
    fn read(array: UserPointer<UserString>, room: usize) -> Result<Self> {
        let mut strings = Strings::default();
        while let Some(array) = array.optional() {
            let string = array.element(strings.lengths.len()).read()?;
            if string.0.is_null() {
                break;
            }
            strings.lengths.try_reserve(1)?;
            strings.lengths.push(string.append_to(&mut strings.bytes, MAX_STRING)? as u32);
            if strings.size() > room {
                return Err(Errno::E2BIG);
            }
        }
        Ok(strings)
    }
}

#[derive(Default)]
pub struct Arguments {
    pub arguments: Strings,
    pub environment: Strings,
}

/// As on Linux, a quarter of the stack, within bounds.
fn room_for_arguments(stack_limit: u64) -> usize {
    (stack_limit / 4).clamp(MAX_STRING as u64, 6 << 20) as usize
}

impl Arguments {
    pub fn read(
        arguments: UserPointer<UserString>,
        environment: UserPointer<UserString>,
        stack_limit: u64,
    ) -> Result<Self> {
        let room = room_for_arguments(stack_limit);
        let mut arguments = Strings::read(arguments, room)?;
        let environment = Strings::read(environment, room - arguments.size())?;
        if arguments.lengths.is_empty() {
            arguments.push(b"")?;
        }
        Ok(Arguments { arguments, environment })
    }
}

pub struct Invocation<'a> {
    /// As it was given to `execve`.
    pub path: &'a [u8],
    pub arguments: &'a Arguments,
    /// Those that the program will run with.
    pub credentials: &'a Credentials,
    pub stack_limit: u64,
    pub is_randomised: bool,
}

impl Invocation<'_> {
    pub(crate) fn write_stack(
        &self,
        memory: &AddressSpace,
        landmarks: &mut Landmarks,
        top: u64,
        facts: &[(u32, u64)],
    ) -> Result<()> {
        let Arguments { arguments, environment } = self.arguments;
        if arguments.size() + environment.size()
            > room_for_arguments(self.stack_limit) + PAGE_SIZE as usize
        {
            return Err(Errno::E2BIG);
        }
        let mut seed = [0; 16];
        random::fill(&mut seed);
        let parts = [&seed[..], PLATFORM, &arguments.bytes, &environment.bytes, self.path, &[0; 9]];
        let text_start = top - parts.iter().map(|part| part.len() as u64).sum::<u64>();
        let mut next = text_start;
        let [seed, platform, argument_text, environment_text, path, _] = parts.map(|part| {
            next += part.len() as u64;
            next - part.len() as u64
        });
        (landmarks.arguments, landmarks.environment) =
            (argument_text..environment_text, environment_text..path);

        let Credentials { user, group, .. } = self.credentials;
        let own_facts = [
            (AT_MINSIGSTKSZ, SIGNAL_STACK_SIZE),
            (AT_HWCAP, BASIC_FEATURES),
            (AT_HWCAP2, HAS_FSGSBASE),
            (AT_PAGESZ, PAGE_SIZE),
            (AT_CLKTCK, 100),
            (AT_FLAGS, 0),
            (AT_UID, user.real.into()),
            (AT_EUID, user.effective.into()),
            (AT_GID, group.real.into()),
            (AT_EGID, group.effective.into()),
            (AT_SECURE, self.credentials.is_elevated().into()),
            (AT_RANDOM, seed),
            (AT_EXECFN, path),
            (AT_PLATFORM, platform),
            (AT_NULL, 0),
        ];
        let word_count = 3
            + arguments.lengths.len()
            + environment.lengths.len()
            + 2 * (facts.len() + own_facts.len());
        landmarks.stack = (text_start - 8 * word_count as u64) & !15;

        let mut stack = Vec::new();
        stack.try_reserve_exact((top - landmarks.stack) as usize)?;
        let mut push = |word: u64| stack.extend_from_slice(word.as_bytes());
        push(arguments.lengths.len() as u64);
        for (strings, mut address) in [(arguments, argument_text), (environment, environment_text)]
        {
            for &length in &strings.lengths {
                push(address);
                address += u64::from(length);
            }
            push(0);
        }
        facts.iter().chain(&own_facts).flat_map(|&(key, value)| [key.into(), value]).for_each(push);
        let vector_size = 16 * (facts.len() + own_facts.len());
        landmarks.auxiliary_vector = Some(stack[stack.len() - vector_size..].into());
        stack.resize((text_start - landmarks.stack) as usize, 0);
        parts.iter().for_each(|part| stack.extend_from_slice(part));
        memory
            .write(landmarks.stack, &stack)
            .map_err(|errno| if errno == Errno::EFAULT { Errno::E2BIG } else { errno })
    }
}
