//! Bounds on the tokens of a prompt, which show whether it fits, and whether a provider read it all.
//!
//! Ollama cuts a prompt down to its model's context, and answers as if it had read it all.

use super::provider::Prompt;

/// What a provider's template adds to a message.
const AROUND_A_MESSAGE: usize = 32;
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

/// More than the tokenizers of today's models make of code and prose. A digit, a mark and a byte
/// outside ASCII each count as one, and so does each piece of a word or of an indentation.
pub(super) fn most(prompt: &Prompt) -> usize {
    let is_one_run = |one: &u8, next: &u8| {
        (one.is_ascii_alphabetic() && next.is_ascii_lowercase()) || (*one == b' ' && *next == b' ')
    };
    let tokens = |run: &[u8]| if run == b" " { 0 } else { run.len().div_ceil(4) };
    let of_text = |text: &str| text.as_bytes().chunk_by(is_one_run).map(tokens).sum::<usize>();
    prompt.texts().map(|text| of_text(text) * 9 / 8 + AROUND_A_MESSAGE).sum()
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
