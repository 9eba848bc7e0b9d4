//! Which of an earlier assessment's scanners ran again. A scanner is known by its role or by its
//! tool's name, and never by its position.

use std::collections::{BTreeMap, HashMap};

use assize_kernel::{Report, Role, State};

/// A source of findings: a policy, a role, or one tool in one report.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Scanner<'a> {
    /// The policy or role.
    check: &'a str,
    report: Option<Origin<'a>>,
    /// `None` if its report names none.
    tool: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin<'a> {
    Role(&'a str),
    Given(&'a str),
    Own(&'a str),
}

/// The index of a role, and that of one of its contribution's tools.
pub(super) type Source = (usize, usize);

/// Scanners of the two assessments that stand for each other share a group.
#[derive(Default)]
pub(super) struct Groups {
    pub(super) old: HashMap<Source, usize>,
    pub(super) new: HashMap<Source, usize>,
    /// For each group, whether all of its old scanners ran again, in the same version.
    pub(super) is_repeated: Vec<bool>,
    /// For each policy, the names of the old scanners whose reports it did not get again.
    pub(super) missing: BTreeMap<String, Vec<String>>,
}

/// What two scanners must share, to be taken for each other. `None` leaves one to a later rule.
type Likeness = for<'a> fn(Scanner<'a>) -> Option<Scanner<'a>>;

/// For the old scanner and for the new one, from the strongest evidence to the weakest.
const RULES: [(Likeness, Likeness); 5] = [
    (all_of_it, all_of_it),
    (its_role, its_role),
    (its_tool, its_tool_if_supplied),
    (if_own, if_own),
    (if_nameless, its_policy_if_supplied),
];

fn all_of_it(scanner: Scanner) -> Option<Scanner> {
    Some(scanner)
}

fn its_role(scanner: Scanner) -> Option<Scanner> {
    matches!(scanner.report?, Origin::Role(_)).then_some(Scanner { tool: None, ..scanner })
}

fn its_tool(scanner: Scanner) -> Option<Scanner> {
    scanner.report.map(|_| Scanner { report: None, ..scanner })
}

/// A report that lies in the subject is no stand-in for one that the operator supplied.
fn its_tool_if_supplied(scanner: Scanner) -> Option<Scanner> {
    its_tool(scanner).filter(|_| if_own(scanner).is_none())
}

fn if_own(scanner: Scanner) -> Option<Scanner> {
    its_tool(scanner).filter(|_| matches!(scanner.report, Some(Origin::Own(_))))
}

fn if_nameless(scanner: Scanner) -> Option<Scanner> {
    its_tool(scanner).filter(|_| scanner.tool.is_none())
}

fn its_policy_if_supplied(scanner: Scanner) -> Option<Scanner> {
    its_tool_if_supplied(scanner).map(|scanner| Scanner { tool: None, ..scanner })
}

impl Groups {
    pub(super) fn new(old: &State, new: &State) -> Self {
        let mut groups = Self::default();
        let mut olds = scanners(old);
        let mut news = scanners(new);
        for (of_old, of_new) in RULES {
            let mut alike = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
            for &(source, scanner) in &olds {
                if let Some(likeness) = of_old(scanner) {
                    alike.entry(likeness).or_default().0.push((source, scanner));
                }
            }
            for &(source, scanner) in &news {
                if let Some(likeness) = of_new(scanner) {
                    alike.entry(likeness).or_default().1.push(source);
                }
            }
            for (before, after) in alike.values() {
                let (Some(&(first, scanner)), Some(successor)) = (before.first(), after.first())
                else {
                    continue;
                };
                // With fewer reports than before, any of them may be the missing one.
                let is_whole = scanner.report.is_none() || after.len() >= before.len();
                if !is_whole {
                    groups.note_missing(scanner);
                }
                let group = groups.is_repeated.len();
                groups
                    .is_repeated
                    .push(is_whole && old.version_of(first.0) == new.version_of(successor.0));
                groups.old.extend(before.iter().map(|(source, _)| (*source, group)));
                groups.new.extend(after.iter().map(|source| (*source, group)));
            }
            olds.retain(|(source, _)| !groups.old.contains_key(source));
            news.retain(|(source, _)| !groups.new.contains_key(source));
        }
        for (_, scanner) in olds {
            groups.note_missing(scanner);
        }
        groups
    }

    fn note_missing(&mut self, scanner: Scanner) {
        let name = match (scanner.report, scanner.tool) {
            (None, _) => return,
            (Some(Origin::Role(role)), None) => format!("role `{role}`"),
            (Some(Origin::Role(role)), Some(tool)) => format!("{tool} in role `{role}`"),
            (Some(Origin::Given(file) | Origin::Own(file)), None) => file.to_owned(),
            (Some(Origin::Given(file) | Origin::Own(file)), Some(tool)) => {
                format!("{tool} ({file})")
            }
        };
        self.missing.entry(scanner.check.into()).or_default().push(name);
    }
}

fn scanners(state: &State) -> Vec<(Source, Scanner<'_>)> {
    let mut scanners = Vec::new();
    for (index, (role, progress)) in state.plan.roles.iter().zip(&state.progress).enumerate() {
        let Some(scanner) = scanner_of(role) else { continue };
        let tools = progress.contribution.as_ref().map_or(&[][..], |read| &read.tools);
        if tools.is_empty() {
            scanners.push(((index, 0), scanner));
        }
        for (number, tool) in tools.iter().enumerate() {
            scanners.push(((index, number), Scanner { tool: Some(tool), ..scanner }));
        }
    }
    scanners
}

/// `None` for a built-in validator, which finds nothing.
fn scanner_of(role: &Role) -> Option<Scanner<'_>> {
    let Some(builtin) = role.builtin() else {
        // A model's parts are cut anew for each subject, so they count as one scanner.
        let check = role.model().map_or(&role.id, |model| &model.definition);
        return Some(Scanner { check, report: None, tool: None });
    };
    let report = builtin.report.as_ref().map(|report| match report {
        Report::FromRole(role) => Origin::Role(role),
        Report::Given(row) => Origin::Given(&row.path),
        Report::Own(row) | Report::InSubject(row) => Origin::Own(&row.path),
    });
    builtin.validates.is_none().then_some(Scanner { check: &builtin.policy, report, tool: None })
}
