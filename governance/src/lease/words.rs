//! What a lease allows, in sentences for whoever must answer one of its requests.

use super::{Lease, mission::Resource, pattern::Pattern};

impl Lease {
    /// A lease above it may allow less.
    pub fn allowances(&self) -> Vec<String> {
        let Some(terms) = self.terms() else { return vec![] };
        let mut sentences: Vec<_> = terms.mission.resources.iter().flat_map(of_resource).collect();
        for binding in &terms.bindings {
            let fact = &binding.fact_id;
            let value = match self.fact(fact) {
                Some(known) => format!("{}, the fact `{fact}`", known.value),
                None => format!("the fact `{fact}`, which is not known yet"),
            };
            let (action, field) = (&binding.action.0, &binding.context_field);
            sentences.push(format!("For `{action}`, `{field}` must be {value}."));
        }
        if let Some(budget) = self.budget() {
            let (most, spent) = (String::from(budget.amount), String::from(self.spent));
            sentences
                .push(format!("It may spend {most} {}, and has spent {spent}.", budget.currency));
        }
        sentences
    }
}

fn of_resource(resource: &Resource) -> Vec<String> {
    let service = &resource.service.0;
    let mut sentences = Vec::new();
    if !resource.allow.is_empty() {
        let mut conditions = Vec::new();
        for (field, choices) in &resource.constraints {
            conditions
                .push(format!("`{field}` is {}", listed(&Vec::from(choices.clone()), " or ")));
        }
        let only_if = if conditions.is_empty() { "" } else { ", if " };
        let (actions, conditions) = (listed(&resource.allow, ", "), conditions.join(" and "));
        sentences.push(format!("On `{service}`, it may do {actions}{only_if}{conditions}."));
    }
    if !resource.deny.is_empty() {
        let denied: Vec<_> = resource.deny.iter().map(|glob| format!("`{}`", glob.0)).collect();
        sentences.push(format!("On `{service}`, it may never do {}.", denied.join(", ")));
    }
    sentences
}

fn listed(patterns: &[Pattern], between: &str) -> String {
    let quoted: Vec<_> = patterns.iter().map(|pattern| format!("`{}`", pattern.0)).collect();
    quoted.join(between)
}
