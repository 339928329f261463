//! A tracer's requests. See ptrace(2).

use alloc::sync::Arc;

use bulkhead_base::{Errno, Form, Mutex, Result, UserAddress, Wake, argument, names};
use linux_raw_sys::general::SIGSTOP;
use linux_raw_sys::ptrace::*;

use crate::life::Status;
use crate::signal::Info;
use crate::table::{self, Table};
use crate::tracing::{Place, Stop, Terms, Tracee};
use crate::watch::Watch;
use crate::{Role, Signal, Task};

pub struct TraceRequest(u64);

argument!(
    TraceRequest,
    Form::Choice(names![
        PTRACE_TRACEME,
        PTRACE_PEEKDATA,
        PTRACE_POKEDATA,
        PTRACE_CONT,
        PTRACE_SINGLESTEP,
        PTRACE_GETREGS,
        PTRACE_SETREGS,
        PTRACE_ATTACH,
        PTRACE_DETACH,
        PTRACE_SYSCALL,
        PTRACE_SETOPTIONS,
        PTRACE_SEIZE,
        PTRACE_INTERRUPT,
        PTRACE_LISTEN
    ]),
    TraceRequest
);

pub fn ptrace(
    task: &Task,
    request: TraceRequest,
    id: u32,
    address: UserAddress,
    data: UserAddress,
) -> Result<usize> {
    let (request, mut table) = (request.0.try_into().unwrap_or(u32::MAX), table::lock());
    let done = match request {
        PTRACE_TRACEME => offer_to_parent(task, &mut table),
        PTRACE_ATTACH => attach(task, &mut table, id, Terms::default()),
        PTRACE_SEIZE if !address.is_null() => Err(Errno::EIO),
        PTRACE_SEIZE => {
            let options = checked_options(data.0, Errno::EIO)?;
            attach(task, &mut table, id, Terms { options, is_seized: true })
        }
        PTRACE_KILL => {
            let tracee = tracee(task, &mut table, id)?;
            tracee.thread.process.end(Status::Killed(Signal::KILL));
            Ok(())
        }
        PTRACE_INTERRUPT => interrupt(tracee(task, &mut table, id)?),
        PTRACE_DETACH => {
            stop_of(tracee(task, &mut table, id)?)?;
            checked_signal(data.0).map(|signal| table.detach(id, signal))
        }
        _ => {
            let tracee = tracee(task, &mut table, id)?;
            let (stop, thread) = (stop_of(tracee)?, tracee.thread.clone());
            match request {
                PTRACE_CONT => resume(tracee, Watch::empty(), data.0),
                PTRACE_SYSCALL => resume(tracee, Watch::CALLS, data.0),
                PTRACE_SINGLESTEP => resume(tracee, Watch::STEPS, data.0),
                PTRACE_SYSEMU => resume(tracee, Watch::EMULATED, data.0),
                PTRACE_SYSEMU_SINGLESTEP => resume(tracee, Watch::EMULATED | Watch::STEPS, data.0),
                PTRACE_LISTEN => listen(tracee, &mut stop.lock()),
                PTRACE_SETOPTIONS | PTRACE_OLDSETOPTIONS => checked_options(data.0, Errno::EINVAL)
                    .map(|options| tracee.terms.options = options),
                _ => {
                    drop(table);
                    return stop.lock().examine(&thread, request, address, data);
                }
            }
        }
    };
    done.map(|()| 0)
}

fn checked_options(options: u64, otherwise: Errno) -> Result<u32> {
    match u32::try_from(options) {
        Ok(options) if options & !PTRACE_O_MASK != 0 => Err(otherwise),
        // This takes a capability that no compartment has.
        Ok(options) if options & PTRACE_O_SUSPEND_SECCOMP != 0 => Err(Errno::EPERM),
        options => options.map_err(|_| otherwise),
    }
}

fn checked_signal(number: u64) -> Result<Signal> {
    let signal = Signal(number.try_into().unwrap_or(u32::MAX));
    signal.optional().map(|_| signal).map_err(|_| Errno::EIO)
}

fn offer_to_parent(task: &Task, table: &mut Table) -> Result<()> {
    let parent = table.thread(table.member(task.process().id)?.parent_thread);
    // An orphan can belong to a leader that has ended, which would never let it go.
    let parent =
        parent.ok().filter(|parent| parent.process.role != Role::Init && parent.has_resources());
    let parent = parent.ok_or(Errno::EPERM)?.clone();
    let (own, theirs) = (task.credentials().capabilities, parent.credentials().capabilities);
    if own.permitted & !theirs.permitted != 0 {
        return Err(Errno::EPERM);
    }
    table.attach(&task.thread, &parent, Terms::default()).map(drop)
}

fn attach(task: &Task, table: &mut Table, id: u32, terms: Terms) -> Result<()> {
    let thread = table.thread(id)?.clone();
    let process = &thread.process;
    if process.id == task.process().id || process.role == Role::Init || !thread.has_resources() {
        return Err(Errno::EPERM);
    }
    thread.check_access_by(&task.caller)?;
    table.attach(&thread, &task.thread, terms)?;
    if !terms.is_seized {
        process.post(Some(&thread), Info::from_kernel(Signal(SIGSTOP)))?;
    }
    // If its process is stopped, it must now say so.
    thread.sleeper.wake();
    Ok(())
}

fn tracee<'a>(task: &Task, table: &'a mut Table, id: u32) -> Result<&'a mut Tracee> {
    let tracee = table.tracees.get_mut(&id);
    tracee.filter(|tracee| Arc::ptr_eq(&tracee.tracer, &task.thread)).ok_or(Errno::ESRCH)
}

fn stop_of(tracee: &Tracee) -> Result<Arc<Mutex<Stop>>> {
    tracee.stop.clone().filter(|stop| !stop.lock().is_listening).ok_or(Errno::ESRCH)
}

fn resume(tracee: &mut Tracee, pace: Watch, signal: u64) -> Result<()> {
    let signal = checked_signal(signal)?;
    tracee.thread.set_tracing(Watch::TRACED | pace);
    tracee.resume(signal);
    Ok(())
}

fn interrupt(tracee: &mut Tracee) -> Result<()> {
    if !tracee.terms.is_seized {
        return Err(Errno::EIO);
    }
    tracee.must_stop = true;
    if tracee.stop.as_ref().is_some_and(|stop| stop.lock().is_listening) {
        tracee.resume(Signal(0));
    }
    tracee.thread.interrupt();
    Ok(())
}

fn listen(tracee: &mut Tracee, stop: &mut Stop) -> Result<()> {
    if stop.place != Place::Event(PTRACE_EVENT_STOP) {
        return Err(Errno::EIO);
    }
    (stop.is_listening, tracee.news) = (true, None);
    tracee.thread.sleeper.wake();
    Ok(())
}
