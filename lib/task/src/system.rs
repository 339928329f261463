//! The heap and the panic handler of a system task, which has one thread.

use core::alloc::{GlobalAlloc, Layout};
use core::cell::{OnceCell, RefCell};
use core::fmt::{self, Write};
use core::panic::PanicInfo;

use crate::{Domain, Heap, Node, Space, write_backtrace};

pub struct Runtime {
    heap: RefCell<Heap>,
    log: OnceCell<Node>,
    name: &'static str,
}

// SAFETY: a system task's Budget allows it one thread.
unsafe impl Sync for Runtime {}

/// Declares `RUNTIME`, which the task must [`start`](Runtime::start) first of all.
#[macro_export]
macro_rules! system_task {
    ($name:literal) => {
        #[cfg_attr(target_os = "none", global_allocator)]
        static RUNTIME: $crate::system::Runtime = $crate::system::Runtime::new($name);

        #[cfg(target_os = "none")]
        #[panic_handler]
        fn panic(info: &core::panic::PanicInfo) -> ! {
            RUNTIME.panic(info)
        }
    };
}

impl Runtime {
    pub const fn new(name: &'static str) -> Self {
        Runtime { heap: RefCell::new(Heap::EMPTY), log: OnceCell::new(), name }
    }

    pub fn start(&self, common: &Space, node: Node) -> &Node {
        self.heap.borrow_mut().start(common);
        self.log.get_or_init(|| node)
    }

    pub fn log(&self, line: fmt::Arguments) {
        if let Some(mut log) = self.log.get() {
            let _ = writeln!(log, "{}: {line}", self.name);
        }
    }

    pub fn panic(&self, info: &PanicInfo) -> ! {
        self.log(format_args!("{info}"));
        if let Some(mut log) = self.log.get() {
            let _ = write_backtrace(&mut log, self.name);
            // Only the supervisor may. For any other task, the supervisor decides.
            let _ = log.halt();
        }
        Domain::exit(1)
    }
}

// SAFETY: `Heap` keeps the contract.
unsafe impl GlobalAlloc for Runtime {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.heap.borrow_mut().allocate(layout)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { self.heap.borrow_mut().free(block, layout) }
    }
}
