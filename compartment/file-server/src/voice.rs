//! What the server tells the host. It says so little that the lane always has room.

use core::cell::RefCell;
use core::fmt::{self, Write};

use bulkhead_abi::channel::Lane;
use bulkhead_abi::launch::{Notice, NoticeKind, Outcome, OutcomeKind};
use bulkhead_ring::End;
use bulkhead_task::{Domain, Grants, Memory, Signal};
use zerocopy::IntoBytes;

struct Wires {
    rings: Memory,
    doorbell: Signal,
    end: End,
}

struct Voice(RefCell<Option<Wires>>);

// SAFETY: the server has one thread.
unsafe impl Sync for Voice {}

static VOICE: Voice = Voice(RefCell::new(None));

impl Voice {
    fn send(&self, bytes: &[u8]) {
        if let Ok(Some(Wires { rings, doorbell, end })) = self.0.try_borrow_mut().as_deref_mut() {
            let _ = end.send(rings, bytes);
            doorbell.raise();
        }
    }
}

impl Write for &Voice {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.send(text.as_bytes());
        Ok(())
    }
}

pub fn start(grants: Grants) {
    let (rings, doorbell) = (grants.take("rings"), grants.take("doorbell"));
    *VOICE.0.borrow_mut() = Some(Wires { rings, doorbell, end: End::producer(Lane::ControlOut) });
}

pub fn announce() {
    VOICE.send(Notice { marker: 0, kind: NoticeKind::Running as u32, length: 0 }.as_bytes());
}

pub fn say(line: fmt::Arguments) {
    let _ = writeln!(&VOICE, "{line}");
}

fn exit(kind: OutcomeKind, value: u32) -> ! {
    Domain::exit(zerocopy::transmute!(Outcome { kind: kind as u32, value }))
}

pub fn give_up(error: &bulkhead_volume::Error) -> ! {
    say(format_args!("{error}"));
    exit(OutcomeKind::JobFailed, error.errno())
}

#[cfg(target_os = "none")]
#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    say(format_args!("{info}"));
    let _ = bulkhead_task::write_backtrace(&mut &VOICE, "file-server");
    exit(OutcomeKind::Crashed, 0)
}
