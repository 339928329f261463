//! A neighbour with secrets, who also shows the others one Memory that they may only read.

use bulkhead_kernel_abi::call::Handle;

use crate::objects::{Budget, Capability, Domain, Memory};
use crate::pages::Ref;
use crate::tests::prelude::*;
use crate::tests::rig::{map_scratch, start_thread};

pub const SECRET: u64 = 0x5ec2_e75e_c2e7_5ec2;
const PUBLIC: u64 = 0x7ab1_e7ab_1e7a_b1e7;
const PAGES: [(u64, u64); 3] = [(BASE, SECRET), (BASE + PAGE, SECRET), (BASE + 2 * PAGE, PUBLIC)];

pub struct Bystander {
    pub notice_board: Ref<Memory>,
    budget: Ref<Budget>,
    task: Task,
    memory: u64,
}

impl Bystander {
    pub const SHOWN: Rights = Rights::READ.union(Rights::DELEGATE).union(Rights::INHERIT);

    pub fn new(machine: &Machine) -> Self {
        let budget = Budget::new(&machine.0, &spec(0, 512)).unwrap();
        let domain = Domain::new(&budget, None, false).unwrap();
        map_scratch(&domain).unwrap();
        let task = start_thread(&domain).unwrap();
        let own = domain.install(Capability::Budget(budget.clone()), Rights::all()).unwrap().0;
        task.enter_space(own).unwrap();
        let [local, shared] =
            [LOCAL, SHARED].map(|kind| task.must(MemoryCreate, &[own, PAGE, kind]));
        for ((address, word), memory) in PAGES.into_iter().zip([0, local, shared]) {
            task.map(0, request(address, 1, memory)).unwrap();
            task.store(address, [word; 512]).unwrap();
        }
        // The free lists then hold pages that had the secret.
        task.map(0, request(2 * BASE, 4, 0)).unwrap();
        task.store(2 * BASE, [SECRET; 4 * 512]).unwrap();
        task.must(SpaceUnmap, &[0, 2 * BASE, 4 * PAGE]);
        settle();

        let (notice_board, _) = domain.handles.lock().get(Handle(shared), Rights::READ).unwrap();
        Bystander { notice_board, memory: budget.usage().memory, budget, task }
    }

    pub fn assert_untouched(&self) {
        for (address, word) in PAGES {
            assert!(self.task.load(address) == Ok([word; 512]), "its page at {address:#x}");
        }
        assert_eq!(self.budget.usage().memory, self.memory, "what the bystander is charged");
    }
}

impl Drop for Bystander {
    fn drop(&mut self) {
        Budget::kill(&self.budget, None).unwrap();
    }
}
