//! Which roles stand where. It follows from the rest of the state, and is kept up to date so that no
//! step has to look at every role.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use rpds::RedBlackTreeSetSync;

use crate::{Plan, Stage, State, validation};

/// Something that holds of a role.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mark {
    /// An attempt may start. With units, that may be while others run.
    Ready,
    Chore,
    Running,
    Failed,
    /// An attempt has failed since it was last reopened.
    SetBack,
    /// It has neither contributed nor been skipped.
    Unsettled,
    /// It has candidates.
    Proposer,
    /// Their contracts are not resolved.
    Unresolved,
    /// They have no outcomes.
    Undecided,
    /// They have none, though their validators are done.
    Judged,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Agenda {
    graph: Arc<Graph>,
    marks: RedBlackTreeSetSync<(Mark, usize)>,
}

/// How the plan's roles name each other, by index.
#[derive(Debug, Default, PartialEq)]
struct Graph {
    index: BTreeMap<String, usize>,
    followers: Vec<Vec<usize>>,
    /// For each contract, the roles that may prove its candidates.
    validators: Vec<Vec<usize>>,
    is_validator: Vec<bool>,
}

impl Agenda {
    pub(crate) fn new(plan: &Plan) -> Self {
        let mut graph = Graph {
            followers: vec![vec![]; plan.roles.len()],
            is_validator: vec![false; plan.roles.len()],
            ..Graph::default()
        };
        let mut answering = BTreeMap::<&str, Vec<usize>>::new();
        for (index, role) in plan.roles.iter().enumerate() {
            graph.index.entry(role.id.clone()).or_insert(index);
            let definition = role.model().map(|model| &model.definition);
            for name in definition.into_iter().chain([&role.id]) {
                answering.entry(name).or_default().push(index);
            }
        }
        for (index, role) in plan.roles.iter().enumerate() {
            for before in role.after.iter().filter_map(|id| graph.index.get(id)) {
                graph.followers[*before].push(index);
            }
        }
        for contract in &plan.contracts {
            let named = contract.validators.iter().filter_map(|name| answering.get(&**name));
            let roles: Vec<_> = named.flatten().copied().collect();
            roles.iter().for_each(|&role| graph.is_validator[role] = true);
            graph.validators.push(roles);
        }
        Self { graph: graph.into(), marks: RedBlackTreeSetSync::default() }
    }
}

impl State {
    pub fn role_index(&self, id: &str) -> Option<usize> {
        self.agenda.graph.index.get(id).copied()
    }

    /// The roles that name this one in their `after`.
    pub(crate) fn followers(&self, role: usize) -> &[usize] {
        &self.agenda.graph.followers[role]
    }

    /// The roles that this one comes after, and those that they come after.
    pub fn earlier_roles(&self, role: usize) -> BTreeSet<usize> {
        let mut found = BTreeSet::new();
        let mut next = vec![role];
        while let Some(role) = next.pop() {
            let before = self.plan.roles[role].after.iter().filter_map(|id| self.role_index(id));
            next.extend(before.filter(|role| found.insert(*role)));
        }
        found
    }

    pub(crate) fn validators_of(&self, contract: usize) -> &[usize] {
        self.agenda.graph.validators.get(contract).map_or(&[], Vec::as_slice)
    }

    /// Whether any contract names the role as a validator.
    pub fn is_validator(&self, role: usize) -> bool {
        self.agenda.graph.is_validator[role]
    }

    /// The roles that have candidates, in the plan's order.
    pub fn proposers(&self) -> impl Iterator<Item = usize> {
        self.marked(Mark::Proposer)
    }

    /// In the plan's order.
    pub(crate) fn marked(&self, mark: Mark) -> impl Iterator<Item = usize> {
        self.agenda.marks.range((mark, 0)..=(mark, usize::MAX)).map(|(_, role)| *role)
    }

    /// Call it after a change to one role.
    pub(crate) fn mark_after(&mut self, role: usize) {
        self.mark(role);
        let progress = &self.progress[role];
        let mut affected = Vec::new();
        if progress.is_resolved() {
            affected.extend(self.followers(role));
        }
        if progress.is_settled() && self.is_validator(role) {
            affected.extend(self.marked(Mark::Undecided));
        }
        affected.into_iter().for_each(|role| self.mark(role));
    }

    /// Call it after a change that may concern any role.
    pub(crate) fn mark_all(&mut self) {
        (0..self.progress.len()).for_each(|role| self.mark(role));
    }

    fn mark(&mut self, role: usize) {
        let progress = &self.progress[role];
        let proposes = progress.candidates() > 0;
        let is_undecided = proposes && progress.outcomes.is_none();
        let marks = [
            (Mark::Ready, self.next_batch(role).is_some()),
            (Mark::Chore, self.chore(role).is_some()),
            (Mark::Running, self.running_in(role).next().is_some()),
            (Mark::Failed, self.stage(role) == Stage::Failed),
            (Mark::SetBack, self.setbacks(role).next().is_some()),
            (Mark::Unsettled, !progress.is_settled()),
            (Mark::Proposer, proposes),
            (Mark::Unresolved, proposes && progress.matches.is_none()),
            (Mark::Undecided, is_undecided),
            (Mark::Judged, is_undecided && validation::is_due(self, role)),
        ];
        let set = &mut self.agenda.marks;
        for (mark, holds) in marks {
            match (holds, set.contains(&(mark, role))) {
                (true, false) => set.insert_mut((mark, role)),
                (false, true) => _ = set.remove_mut(&(mark, role)),
                _ => {}
            }
        }
    }
}
