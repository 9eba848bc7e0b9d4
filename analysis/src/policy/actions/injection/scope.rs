//! The contexts that a workflow fills itself, such as `env` and `steps`, and their taint.

use std::collections::HashMap;

use super::{
    fields,
    threats::{Taint, Threats},
};

/// The taint of a value and of its members, whose keys are in lower case.
#[derive(Default)]
pub(super) struct Values {
    /// Of the value itself, and so of whatever is read out of it.
    own: Taint,
    inside: Taint,
    /// The member `*` sums up the others, so that a wildcard is one look-up.
    members: HashMap<String, Values>,
}

impl Values {
    pub(super) fn add(&mut self, path: &[&str], taint: Taint) {
        let Some((key, rest)) = path.split_first() else {
            self.own |= taint;
            return;
        };
        self.inside |= taint.wrapped();
        // A clean member is kept too, as it hides an outer variable.
        self.members.entry(short(key).to_lowercase()).or_default().add(rest, taint);
        if !taint.is_clean() {
            self.members.entry("*".into()).or_default().add(rest, taint);
        }
    }

    fn get(&self, path: &[String]) -> Taint {
        let Some((key, rest)) = path.split_first() else { return self.own | self.inside };
        self.own | self.members.get(short(key)).map(|member| member.get(rest)).unwrap_or_default()
    }
}

/// The start of a key, so that one of any length is cheap to add many times.
fn short(key: &str) -> &str {
    &key[..key.floor_char_boundary(256)]
}

#[derive(Default)]
pub(super) struct Scope {
    pub(super) inputs: Values,
    pub(super) needs: Values,
    pub(super) matrix: Values,
    pub(super) steps: Values,
    pub(super) workflow_env: Values,
    pub(super) job_env: Values,
    pub(super) step_env: Values,
}

impl Scope {
    /// Of the value at `path`, which starts with the name of a context.
    pub(super) fn get(&self, path: &[String]) -> Taint {
        let Some((context, rest)) = path.split_first() else { return Taint::default() };
        // Any output may be the number of a pull request, read from an artifact or the API.
        let output = Taint { number: Threats::BRANCH & Threats::privileged(), ..Taint::default() };
        match context.as_str() {
            "github" => fields::github(rest),
            "env" => self.env(rest),
            "inputs" => self.inputs.get(rest),
            "matrix" => self.matrix.get(rest),
            "needs" => self.needs.get(rest) | output,
            "steps" => self.steps.get(rest) | output,
            _ => Taint::default(),
        }
    }

    pub(super) fn env(&self, path: &[String]) -> Taint {
        let name = path.first().filter(|name| *name != "*");
        let mut taint = Taint::default();
        for level in [&self.step_env, &self.job_env, &self.workflow_env] {
            taint |= level.get(path);
            if name.is_some_and(|name| level.members.contains_key(short(name))) {
                break;
            }
        }
        taint
    }
}
