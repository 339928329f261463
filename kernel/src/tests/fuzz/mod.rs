//! Sequences of any calls, by many threads in many Domains, beside a bystander.

mod arguments;
mod bystander;
mod signatures;
mod world;

use std::sync::LazyLock;

use bulkhead_fuzz::Case;

use self::bystander::Bystander;
use self::world::{Role, World};
use super::ledger::failing;
use super::prelude::*;
use crate::objects::Budget;
use crate::pages::{Ref, free, reaper};

fn play(case: &mut Case, machine: &Machine, role: Role) {
    let machine = machine.again();
    let bystander = Bystander::new(&machine);
    let mut world = World::new(case, &machine, &bystander, role);
    for _ in 0..case.usize(50..600) {
        let first = if case.one_in(20) { case.u64(..6) } else { u64::MAX };
        if !failing(first..first.saturating_add(case.u64(1..4)), || world.step(case)).0 {
            break;
        }
    }
    bystander.assert_untouched();
    let arena = world.end();
    if role == Role::Supervisor {
        free::lend(&LAST_BORROWER, &mut []).unwrap();
    }
    Budget::kill(&arena, None).unwrap();
    super::rig::run_until(|| {
        while reaper::step() {}
        (arena.usage().threads == 0).then_some(())
    });
    settle();
    assert_eq!(arena.usage().memory, 0, "the kill left memory behind");
    bystander.assert_untouched();
}

/// The host's loan ends only when another Budget takes it over.
static LAST_BORROWER: LazyLock<Ref<Budget>> = LazyLock::new(|| Budget::root(0, 0));

#[test]
fn a_tenant_harms_only_itself() {
    let machine = Machine::new();
    bulkhead_fuzz::run(12, |case| play(case, &machine, Role::Tenant)).assert_depth(30, 45);
}

#[test]
fn all_that_a_supervisor_makes_is_freed_by_a_kill() {
    let machine = Machine::new();
    LazyLock::force(&LAST_BORROWER);
    bulkhead_fuzz::run(12, |case| play(case, &machine, Role::Supervisor)).assert_depth(35, 55);
}
