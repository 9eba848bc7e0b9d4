//! The fewest tokens that a text can have, which shows when a provider has read only a part of it.
//!
//! Ollama cuts a prompt down to its model's context, and answers as if it had read it all.

/// Some gateways do not count, and estimate a token for every four characters.
const CHARACTERS_AN_ESTIMATED_TOKEN: usize = 5;

/// Tokenizers split a text into words, numbers and line ends before they merge anything, so each
/// of those is at least one token, however long its indentation or its name.
pub(super) fn fewest(text: &str) -> usize {
    let is_letter = |letter: char| letter.is_ascii_alphabetic() || !letter.is_ascii();
    let pieces = |chunk: &str| {
        let words = runs(chunk, is_letter);
        let numbers = runs(chunk, |letter| letter.is_ascii_digit());
        (words + numbers).max(1)
    };
    let lines = runs(text, |letter| letter == '\n');
    let counted = lines + text.split_whitespace().map(pieces).sum::<usize>();
    counted.min(text.chars().count() / CHARACTERS_AN_ESTIMATED_TOKEN)
}

fn runs(text: &str, belongs: impl Fn(char) -> bool) -> usize {
    text.split(|letter| !belongs(letter)).filter(|run| !run.is_empty()).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_numbers_and_line_ends_count_and_padding_does_not() {
        assert_eq!(fewest("12|         return render(request_2) }\n"), 7);
        assert_eq!(fewest(&format!("1| {}x {}\n", " ".repeat(400), "=".repeat(400))), 4);
        assert_eq!(fewest(&"1| a b c\n".repeat(100)), 180);
    }
}
