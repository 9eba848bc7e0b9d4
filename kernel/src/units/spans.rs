//! A set of a role's units, by their numbers.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Runs of numbers in rising order, each as its first number and the one after its last.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spans(Vec<[u32; 2]>);

impl Spans {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> u32 {
        self.ranges().fold(0, |sum, range| sum.saturating_add(range.len() as u32))
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.ranges().flatten()
    }

    pub(crate) fn ranges(&self) -> impl Iterator<Item = Range<u32>> {
        self.0.iter().map(|&[start, end]| start..end)
    }
}

/// The numbers must rise.
impl FromIterator<u32> for Spans {
    fn from_iter<I: IntoIterator<Item = u32>>(numbers: I) -> Self {
        let mut runs: Vec<[u32; 2]> = Vec::new();
        for number in numbers {
            match runs.last_mut() {
                Some([_, end]) if *end == number => *end += 1,
                _ => runs.push([number, number.saturating_add(1)]),
            }
        }
        Self(runs)
    }
}
