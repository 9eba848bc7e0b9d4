//! Refusing a document of too many nodes before any tree of it is built.

use std::hash::{BuildHasher, RandomState};

use assize_kernel::limits;

use super::Reader;
use crate::syntax::{Malformed, Nodes};

impl Reader<'_> {
    /// If the document could be past the limit of nodes, gives the fault that reading it would.
    pub(super) fn rehearse(&self) -> Result<(), Malformed> {
        let text = self.rest().as_bytes();
        // Each node but the first follows one of these.
        let marks = || text.iter().filter(|byte| matches!(byte, b',' | b':' | b'[' | b'{')).count();
        if text.len() < limits::NODES || marks() < limits::NODES {
            return Ok(());
        }
        Reader { nodes: Nodes::default(), ..*self }.check(0, &RandomState::new())
    }

    /// Like [`node`](Self::node), and it keeps only a hash of each key of the open objects.
    fn check(&mut self, depth: usize, hasher: &RandomState) -> Result<(), Malformed> {
        let first = self.peek();
        if depth == limits::NESTING || !matches!(first, Some(b'[' | b'{')) {
            return self.node(depth).map(drop);
        }
        let mut at_start = Reader { nodes: Nodes(self.nodes.0), ..*self };
        self.nodes.add(self.text, self.at)?;
        if first == Some(b'[') {
            return self.sequence(b']', |reader| reader.check(depth + 1, hasher)).map(drop);
        }
        let mut keys = Vec::new();
        self.sequence(b'}', |reader| {
            let (key, _) = reader.key()?;
            if !(reader.has_comments && key.starts_with("//")) {
                keys.push(hasher.hash_one(key));
            }
            reader.check(depth + 1, hasher)
        })?;
        keys.sort_unstable();
        if keys.windows(2).any(|pair| pair[0] == pair[1]) {
            // Only the keys themselves show whether one repeats, and where.
            at_start.node(depth)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::text::Text;

    #[test]
    fn finds_the_fault_that_reading_finds_wherever_the_limit_falls() {
        let whole = br#"{"//":1,"a":[1,{"b":2,
            "\u0062b":[],"b1":{}}],"//":[
            true,"x"],"aa":null}"#;
        let deep = "[".repeat(129) + &"]".repeat(129);
        let edits = (0..whole.len()).map(|at| [&whole[..at], &whole[at + 1..]].concat());
        for raw in edits.chain([deep.into_bytes()]) {
            let text = Text::decode(&raw).unwrap();
            for (left, has_comments) in
                (0..24).chain([200]).flat_map(|it| [(it, true), (it, false)])
            {
                let reader = || Reader {
                    nodes: Nodes(limits::NODES - left),
                    has_comments,
                    ..Reader::new(&text)
                };
                assert_eq!(reader().check(0, &RandomState::new()).err(), reader().node(0).err());
            }
        }
    }
}
