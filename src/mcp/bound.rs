//! Keeping a repository or a worker from filling an agent's context.

use serde_json::Value;

/// The member that says that something was cut.
pub(super) const MARK: &str = "truncated";
pub(super) const ITEMS: usize = 100;
const TEXT: usize = 600;
/// A page of an export, which has a bound of its own.
const PAGED: &str = "content";

pub(super) fn bounded(mut result: Value) -> Value {
    let page = result.get_mut(PAGED).map(Value::take);
    if cut(&mut result) {
        result[MARK] = true.into();
    }
    if let Some(page) = page {
        result[PAGED] = page;
    }
    result
}

/// Whether anything was cut.
fn cut(value: &mut Value) -> bool {
    match value {
        Value::String(text) if text.len() > TEXT => {
            text.replace_range(text.floor_char_boundary(TEXT).., "…");
            true
        }
        Value::Array(items) => {
            let long = items.len() > ITEMS;
            items.truncate(ITEMS);
            items.iter_mut().fold(long, |any, item| cut(item) | any)
        }
        Value::Object(members) => members.values_mut().fold(false, |any, member| cut(member) | any),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn long_texts_and_lists_are_cut_and_marked() {
        let small = json!({"a": [{"b": "c"}], "content": "x".repeat(5000)});
        assert_eq!(bounded(small.clone()), small);
        let cut = bounded(json!({"a": vec![json!({"content": "é".repeat(900)}); 101]}));
        assert_eq!(
            cut,
            json!({"a": vec![json!({"content": "é".repeat(300) + "…"}); 100], MARK: true})
        );
    }
}
