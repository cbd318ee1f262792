//! `matrix:` makes several scenarios of one file. Each `$name` is replaced in the text, so lines keep their numbers.

use latchrig_base::error::Result;
use latchrig_base::yaml::Document;
use serde::Deserialize;
use std::collections::BTreeMap;

const MAX_VARIANTS: usize = 256;

pub type Matrix = BTreeMap<String, Vec<String>>;

pub struct Variant {
    pub document: Document,
    pub base_name: String,
    /// The values that the name does not already show.
    pub suffix: String,
}

fn is_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

fn substitute(text: &str, name: &str, value: &str) -> String {
    let marker = format!("${name}");
    let mut pieces = text.split(&marker);
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |done, piece| done + if piece.starts_with(is_word) { &marker } else { value } + piece)
}

pub fn expand(document: &Document) -> Result<Vec<Variant>> {
    #[derive(Deserialize)]
    struct Head {
        #[serde(default)]
        name: String,
        #[serde(default)]
        matrix: Matrix,
    }
    let Head { name, matrix } = document.parse()?;
    let base_name =
        matrix.keys().fold(name.clone(), |name, variable| substitute(&name, variable, "").replace("--", "-"));
    let base_name = base_name.trim_matches('-');
    let mut variants = vec![(document.text.clone(), String::new())];
    for (variable, values) in &matrix {
        check(&document.text, variable, values, variants.len())
            .map_err(|problem| document.error_at_key("matrix", &problem))?;
        let is_in_name = substitute(&name, variable, "") != name;
        let apply = |(text, suffix): &(String, String), value: &String| {
            (substitute(text, variable, value), if is_in_name { suffix.clone() } else { format!("{suffix}-{value}") })
        };
        variants = variants.iter().flat_map(|variant| values.iter().map(|value| apply(variant, value))).collect();
    }
    let variant = |(text, suffix)| Variant {
        document: Document { label: document.label.clone(), text },
        base_name: base_name.into(),
        suffix,
    };
    Ok(variants.into_iter().map(variant).collect())
}

fn check(text: &str, variable: &str, values: &[String], so_far: usize) -> std::result::Result<(), String> {
    let is_plain =
        |value: &&String| (1..=64).contains(&value.len()) && value.chars().all(|c| is_word(c) || ".+-".contains(c));
    if variable.is_empty() || !variable.chars().all(is_word) {
        Err(format!("`{variable}` cannot name a variable; help: use letters, digits and `_`"))
    } else if substitute(text, variable, "") == text {
        Err(format!("`{variable}` is never used; help: write `${variable}` where its value belongs"))
    } else if values.is_empty() {
        Err(format!("`{variable}` has no values"))
    } else if let Some(value) = values.iter().find(|value| !is_plain(value)) {
        Err(format!("`{value}` cannot be part of a name; help: use up to 64 letters, digits and `_.+-`"))
    } else if so_far * values.len() > MAX_VARIANTS {
        Err(format!("the matrix has more than {MAX_VARIANTS} combinations"))
    } else {
        Ok(())
    }
}
