//! Text from targets, tools and users, made safe to show.

use std::fmt::Write;

fn steers_the_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, kept: impl Fn(char) -> bool) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if steers_the_terminal(character) && !kept(character) {
            let _ = write!(safe, "{}", character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// Spells out every control character, line breaks too.
pub fn one_line(text: &str) -> String {
    escape(text, |_| false)
}

/// Spells out control characters other than line breaks and tabs.
pub fn printable(text: &str) -> String {
    escape(text, |character| matches!(character, '\n' | '\t'))
}

/// Such as "1 launch" or "2 launches".
pub fn count(number: u64, noun: &str) -> String {
    match number {
        1 => format!("1 {noun}"),
        _ if noun.ends_with(['h', 's']) => format!("{number} {noun}es"),
        _ => format!("{number} {noun}s"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case("naïve 名", "naïve 名")]
    #[case("\x1b[2Jx", "\\u{1b}[2Jx")]
    #[case("a\nb\rc", "a\\nb\\rc")]
    #[case("\u{202e}txt", "\\u{202e}txt")]
    fn text_cannot_steer_the_terminal(#[case] text: &str, #[case] shown: &str) {
        assert_eq!(one_line(text), shown);
    }
}
