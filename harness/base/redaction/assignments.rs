//! The strings of Python source that are part of a value given to a name that tells of a secret.

use super::known::looks_generated;
use super::patterns::{self, Found, compile};
use regex::Regex;
use std::ops::Range;
use std::sync::LazyLock;

/// A value is followed for at most this many bytes, which is about 50 full lines.
const LONGEST_VALUE: usize = 6000;
/// Room for an operator, a space, a bracket, a prefix and three quotes.
const OPERATOR_DISTANCE: usize = 10;

/// Where a string stands in a value.
struct Place {
    /// Without its quotes.
    range: Range<usize>,
    /// How many commas of the value's outermost tuple or list come before it.
    element: usize,
    /// In a call, a subscript or a dict, where a string is as a rule a name or a key.
    is_argument: bool,
}

/// `literals` are the ranges of all strings and comments, in order and without their quotes.
pub fn assigned_secrets(text: &str, literals: &[Range<usize>]) -> Vec<Found> {
    static ASSIGNMENT: LazyLock<Regex> =
        LazyLock::new(|| compile(r"(?m)(?:^[ \t]*((?:[\w.]+, *)+[\w.]+)|(\w+)(?:: *[\w\[\] |.]+)?) *\+?=[^=]"));
    if !patterns::has_sensitive_part(text) && !text.contains("auth") && !text.contains("AUTH") {
        return Vec::new();
    }
    let mut code = text.as_bytes().to_vec();
    literals.iter().for_each(|literal| code[literal.clone()].fill(b' '));
    let code = String::from_utf8_lossy(&code);
    let mut all = Vec::new();
    for assignment in ASSIGNMENT.captures_iter(&code) {
        let (whole, [targets]) = assignment.extract();
        let start = assignment.get(0).map_or(0, |found| found.start()) + whole.rfind('=').unwrap_or(0) + 1;
        let names = Vec::from_iter(targets.split(',').filter_map(|target| target.trim().rsplit('.').next()));
        for (index, name) in names.iter().enumerate().filter(|(_, name)| is_sensitive(name)) {
            let places = places_in_value(&code, start, literals);
            let own = places.into_iter().filter(|place| names.len() == 1 || place.element == index);
            all.extend(own.filter(|place| is_secret(text, name, place)).map(|place| Found {
                range: place.range,
                label: format!("the value of `{name}`"),
                name: Some((*name).into()),
            }));
        }
    }
    all
}

fn is_sensitive(name: &str) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| compile(r"(?i)(?:SENSITIVEs?|(?:^|_)auth)$"));
    NAME.is_match(name)
}

/// A string that looks generated counts anywhere in the value. Any other must be the value or an element of it.
fn is_secret(text: &str, name: &str, place: &Place) -> bool {
    static OPERAND_AFTER: LazyLock<Regex> = LazyLock::new(|| compile(r"(?:[=!]=|\bin|\bif|\+)[\s(\[]*\w?\W{1,3}$"));
    static OPERAND_BEFORE: LazyLock<Regex> = LazyLock::new(|| compile(r#"^['"]+\s*(?:[.%+*]|[=!]=|in\b|not\b)"#));
    let value = &text[place.range.clone()];
    if !patterns::could_be_secret(value) || value.contains(['{', '\n']) {
        return false;
    }
    if looks_generated(value) {
        // A lexer's `tokens` are any language's names, such as `PackedFloat32Array`. A key has digits in several places.
        let numbers = value.split(|character: char| !character.is_ascii_digit()).filter(|digits| !digits.is_empty());
        return name != "tokens" || numbers.count() > 1;
    }
    let name = name.to_lowercase();
    // A parser has tokens too, and `auth` may be a scheme or start with the user's name.
    let may_be_words = name.trim_end_matches('s').ends_with("token")
        || ((name.ends_with("auth") || name.ends_with("credentials")) && place.element == 0);
    let before =
        &text[text.floor_char_boundary(place.range.start.saturating_sub(OPERATOR_DISTANCE))..place.range.start];
    let is_operand = OPERAND_AFTER.is_match(before) || OPERAND_BEFORE.is_match(&text[place.range.end..]);
    !may_be_words && !place.is_argument && !is_operand
}

/// The strings of the value at `start`. In `code` the text of every string and comment is blank.
fn places_in_value(code: &str, start: usize, literals: &[Range<usize>]) -> Vec<Place> {
    let mut literals = literals[literals.partition_point(|literal| literal.start < start)..].iter().peekable();
    let mut places = Vec::new();
    // For each open bracket, whether it holds arguments.
    let mut brackets: Vec<bool> = Vec::new();
    let mut element = 0;
    let mut previous = b'=';
    for (position, byte) in code.bytes().enumerate().skip(start).take(LONGEST_VALUE) {
        let is_argument = brackets.contains(&true);
        if let Some(range) = literals.next_if(|literal| literal.start == position).filter(|_| previous != b'#') {
            places.push(Place { range: range.clone(), element, is_argument });
        }
        match byte {
            b'(' | b'[' | b'{' => {
                brackets.push(byte == b'{' || previous.is_ascii_alphanumeric() || b"_)]".contains(&previous));
            }
            b')' | b']' | b'}' if brackets.pop().is_none() => break,
            b'\n' | b';' if brackets.is_empty() && previous != b'\\' => break,
            // The next keyword argument.
            b'=' if brackets.is_empty() && !b"=!<>".contains(&previous) && !code[position..].starts_with("==") => break,
            b',' if !is_argument && brackets.len() <= 1 => element += 1,
            _ => {}
        }
        previous = byte;
    }
    places
}
