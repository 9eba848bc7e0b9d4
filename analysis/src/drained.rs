//! Turning one long list into another without holding both.

/// Items between two times that a list gives back its room.
const STRIDE: usize = 4096;

/// The items in their order. Unlike `into_iter`, it frees the list's room as it goes.
pub fn drained<T>(mut items: Vec<T>) -> impl Iterator<Item = T> {
    items.reverse();
    std::iter::from_fn(move || {
        if items.capacity() - items.len() >= STRIDE.max(items.len() / 8) {
            items.shrink_to_fit();
        }
        items.pop()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_every_item_in_order() {
        for count in [0, 1, STRIDE, 5 * STRIDE + 1] {
            assert!(drained((0..count).collect()).eq(0..count));
        }
    }
}
