//! Copying a Space, and copying a whole frozen Domain.
//!
//! Neither copies a page or a page table: those are shared until they are written.

use bulkhead_kernel_abi::call::{Error, Rights};

use super::space::State;
use super::{Body, Budget, Capability, Domain, Mapping, Memory, Signal, Source, Space, Thread};
use crate::pages::Ref;
use crate::tree::{Node, Tree};
use crate::{Result, Stop, in_batches, require};

/// A Space's copy, which nobody else can use until it is complete.
pub struct Copying {
    original: Ref<Space>,
    pub copy: Ref<Space>,
    changes: Option<u64>,
    next: u64,
}

impl Copying {
    pub fn new(original: Ref<Space>, copy: Ref<Space>) -> Self {
        Copying { original, copy, changes: None, next: 0 }
    }

    pub fn advance(&mut self) -> Result<()> {
        self.advance_with(|_, _, mapping| Ok(Some(mapping)))
    }

    fn advance_with(
        &mut self,
        mut translate: impl FnMut(&Space, &mut State, Mapping) -> Result<Option<Mapping>>,
    ) -> Result<()> {
        let (from, to) = (&mut *self.original.state.lock(), &mut *self.copy.state.lock());
        require(*self.changes.get_or_insert(from.changes) == from.changes, Error::Changed)?;
        in_batches(|| {
            let Some(mapping) = from.mappings.first_from(self.next).cloned() else {
                return Ok(false);
            };
            let end = mapping.range.end;
            if let Some(mapping) = translate(&self.original, from, mapping)? {
                to.mappings.put(to.mappings.prepare(mapping, &self.copy.budget)?);
            }
            self.next = end;
            Ok(true)
        })?;
        self.original.wait_for_evictions()?;
        from.pages.share_into(&mut to.pages, &self.original.viewers);
        Ok(())
    }
}

/// The copies made so far, by their originals' ids. That is how what was shared stays shared.
struct Twins {
    by_id: Tree<(u64, Capability)>,
    budget: Ref<Budget>,
    /// The original's Budget, if the copy takes over and must keep nothing that it pays for.
    relieved: Option<Ref<Budget>>,
}

impl Twins {
    fn find(&self, id: u64) -> Option<Capability> {
        self.by_id.first_from(id).filter(|twin| twin.0 == id)?.1.duplicate()
    }

    fn add(&mut self, id: u64, twin: Capability) -> Result<()> {
        self.by_id.insert(Node::new(&self.budget, (id, twin))?);
        Ok(())
    }

    /// It is local, or inherited.
    fn of_memory(&mut self, memory: &Ref<Memory>) -> Result<Ref<Memory>> {
        let local = memory.local();
        if local.is_err() && self.relieved.as_ref().is_none_or(|old| *old != memory.payer()) {
            return Ok(memory.clone());
        }
        if let Some(Capability::Memory(twin)) = self.find(memory.id()) {
            return Ok(twin);
        }
        let twin = match local {
            Ok(local) => local.copy_on_write(&self.budget)?,
            Err(_) => memory.slice(&self.budget, 0, memory.info().size)?,
        };
        self.add(memory.id(), Capability::Memory(twin.clone()))?;
        Ok(twin)
    }

    fn of_mapping(
        &mut self,
        space: &Space,
        state: &mut State,
        mapping: Mapping,
    ) -> Result<Option<Mapping>> {
        let Some(source) = mapping.source.clone() else { return Ok(Some(mapping)) };
        let is_local = source.memory.local().is_ok();
        if source.shared && (is_local || !source.inherited) {
            // Both sides must come back through their own Memory before they touch these again.
            space.drop_pages(state, &mapping.range)?;
        }
        if is_local || source.inherited {
            let source = Source { memory: self.of_memory(&source.memory)?, ..source };
            return Ok(Some(Mapping { source: Some(source), ..mapping }));
        }
        // A session's ring is left out. A private mapping of one would leave pages behind.
        require(source.shared, Error::Denied).map(|()| None)
    }

    fn of_capability(
        &mut self,
        capability: &Capability,
        rights: Rights,
        template: &Domain,
    ) -> Result<Capability> {
        let twin = match capability {
            Capability::Space(space) => self.find(space.id()),
            Capability::Thread(thread) => self.find(thread.id()),
            Capability::Budget(budget) if *budget == template.budget => {
                Some(Capability::Budget(self.budget.clone()))
            }
            Capability::Memory(memory)
                if memory.local().is_ok() || Source::is_inherited(rights) =>
            {
                Some(Capability::Memory(self.of_memory(memory)?))
            }
            _ => None,
        };
        Ok(twin.unwrap_or(Capability::Vacant))
    }
}

impl Source {
    /// What clones could write to would let them talk to each other.
    pub fn is_inherited(rights: Rights) -> bool {
        rights.contains(Rights::INHERIT) && !rights.contains(Rights::WRITE)
    }
}

enum Stage {
    /// Both hold the family key from which to look for the next Space.
    Space(Copying, u64),
    NextSpace(u64),
    Threads(u64),
    Handles,
    /// The id of the next twin's original, and the next page of that twin.
    TakingOver(u64, u64),
    TidyingUp,
    Finished,
}

pub struct Cloning {
    template: Ref<Domain>,
    stillness: u64,
    pub clone: Ref<Domain>,
    twins: Twins,
    stage: Stage,
}

impl Cloning {
    pub fn new(
        template: Ref<Domain>,
        budget: &Ref<Budget>,
        when_ended: Option<Ref<Signal>>,
        takes_over: bool,
    ) -> Result<Self> {
        let stillness = template.life.lock().stillness()?;
        let clone = Domain::new(budget, when_ended, true)?;
        let stage = Stage::Space(Copying::new(template.common.clone(), clone.common.clone()), 0);
        let relieved = takes_over.then(|| template.budget.clone());
        let twins = Twins { by_id: Tree::new(), budget: budget.clone(), relieved };
        Ok(Cloning { template, stillness, clone, twins, stage })
    }

    /// Takes one step, and returns `Stop::Again` unless that was the last. An error is final.
    pub fn advance(&mut self) -> Result<()> {
        let Cloning { template, clone, twins, stage, .. } = self;
        let life = template.life.lock();
        require(life.stillness()? == self.stillness, Error::Running)?;
        match stage {
            Stage::Space(copying, next) => {
                copying.advance_with(|space, state, mapping| {
                    twins.of_mapping(space, state, mapping)
                })?;
                twins.add(copying.original.id(), Capability::Space(copying.copy.clone()))?;
                *stage = Stage::NextSpace(*next);
            }
            Stage::NextSpace(next) => {
                let found = template.common.next_in_family(*next);
                *stage = match found {
                    None => Stage::Threads(0),
                    Some((key, None)) => Stage::NextSpace(key + 1),
                    Some((key, Some(space))) => {
                        let copy = Space::private(&clone.budget, &clone.common)?;
                        Stage::Space(Copying::new(space, copy), key + 1)
                    }
                };
            }
            Stage::Threads(next) => match life.threads.first_from(*next) {
                None => *stage = Stage::Handles,
                Some((id, thread)) => {
                    let body = copy_thread(thread, clone, twins)?;
                    twins.add(*id, Capability::Thread(body.thread.clone()))?;
                    clone.admit(body)?;
                    *next = id + 1;
                }
            },
            Stage::Handles => {
                let translate = |capability: &Capability, rights| {
                    twins.of_capability(capability, rights, template)
                };
                let original = template.handles.lock();
                if !clone.handles.lock().copy_some(&original, &clone.budget, translate)? {
                    *stage = twins
                        .relieved
                        .as_ref()
                        .map_or(Stage::TidyingUp, |_| Stage::TakingOver(0, 0));
                }
            }
            Stage::TakingOver(next, page) => {
                let budgets = [&template.budget, &clone.budget];
                let found = twins.by_id.first_from(*next);
                match found {
                    Some((_, Capability::Space(it))) => {
                        it.state.lock().pages.recharge(page, budgets)?
                    }
                    Some((_, Capability::Memory(it))) if it.local().is_ok() => {
                        it.local()?.contents.lock().pages.recharge(page, budgets)?
                    }
                    _ => {}
                }
                *stage = found.map_or(Stage::TidyingUp, |(id, _)| Stage::TakingOver(id + 1, 0));
            }
            Stage::TidyingUp | Stage::Finished => return twins.by_id.dismantle(),
        }
        Err(Stop::Again)
    }

    pub fn hand_over(mut self) {
        self.stage = Stage::Finished;
    }
}

impl Drop for Cloning {
    fn drop(&mut self) {
        if !matches!(self.stage, Stage::Finished) {
            Domain::abandon(&self.clone);
        }
    }
}

/// The copy is at the same instruction, or about to make the same call.
fn copy_thread(original: &Thread, domain: &Ref<Domain>, twins: &Twins) -> Result<Node<Body>> {
    let thread = Thread::new(domain, &domain.budget)?;
    thread.bind(original.cpus());
    if original.is_kicked() {
        thread.kick();
    }
    let state = original.state.lock();
    let frozen = state.frozen.as_ref().ok_or(Error::Running)?;
    let Some(Capability::Space(space)) = twins.find(frozen.space.id()) else {
        return Err(Error::Running.into());
    };
    let mut body = Body::new(&thread, space, frozen.context.clone(), frozen.upcalls)?;
    (body.pending, body.is_guarded) = (frozen.pending, frozen.is_guarded);
    Ok(body)
}
