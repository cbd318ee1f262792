//! Short descriptions of Python objects of simple types, in the manner of `repr`. No code of the target is run.

use super::objects::Objects;
use crate::error::unless_torn;
use crate::{Error, Result};

/// Characters of a string, or bytes of a bytes object.
const MAX_TEXT: u64 = 80;
const MAX_ITEMS: u64 = 8;
/// How many containers may lie around an item that is still shown.
const MAX_DEPTH: u32 = 2;
/// A dict's table is read whole, so a larger one shows only its size.
const MAX_DICT_LEN: u64 = 1024;
/// Of 30 bits each, which fit an `i128`.
const MAX_DIGITS: u64 = 4;
const MAX_TYPE_NAME: u64 = 80;
const HEAP_TYPE: u64 = 1 << 9;

pub(super) struct Values<'a> {
    pub objects: Objects<'a>,
    /// How many more objects may be read.
    pub allowance: u64,
}

impl Values<'_> {
    pub fn describe(&mut self, address: u64) -> Result<String> {
        self.describe_within(address, 0)
    }

    /// What a cell holds, which is 0 if it is empty. Before its function has made it, a cell's slot holds the value.
    pub fn cell_contents(&mut self, address: u64) -> Result<u64> {
        match unless_torn(self.type_of(address))? {
            Some((name, true)) if name == "cell" => self.first_field(address),
            _ => Ok(address),
        }
    }

    fn describe_within(&mut self, address: u64, depth: u32) -> Result<String> {
        self.allowance = self.allowance.saturating_sub(1);
        let text = unless_torn(self.try_describe(address, depth))?;
        Ok(text.unwrap_or_else(|| format!("<unreadable object at {address:#x}>")))
    }

    fn try_describe(&mut self, address: u64, depth: u32) -> Result<String> {
        let (name, is_builtin) = self.type_of(address)?;
        // A subclass may have a `repr` of its own, and any class may call itself `int`.
        Ok(match if is_builtin { name.as_str() } else { "" } {
            "NoneType" => "None".into(),
            "bool" => if self.objects.integer(address)? == 0 { "False" } else { "True" }.into(),
            "int" => self.integer(address)?,
            "float" => float(f64::from_bits(self.first_field(address)?)),
            "str" => {
                let points: Vec<_> = self.objects.code_points(address, MAX_TEXT)?.value.collect();
                quoted(&points, is_printable) + &self.rest_of_text(address)?
            }
            "bytes" => {
                let points: Vec<_> =
                    self.objects.bytes_start(address, MAX_TEXT)?.iter().map(|&byte| byte.into()).collect();
                let text = quoted(&points, |character| matches!(character, ' '..='~'));
                format!("b{text}{}", self.rest_of_text(address)?)
            }
            "tuple" => {
                let comma = if self.first_field(address)? == 1 { "," } else { "" };
                let items = self.objects.tuple_items(address)?;
                format!("({}{comma})", self.sequence(address, items, depth)?)
            }
            "list" => {
                let items = self.objects.memory.peek_word(address, self.objects.layout.object.header + 8)?;
                format!("[{}]", self.sequence(address, items, depth)?)
            }
            "dict" => format!("{{{}}}", self.dict(address, depth)?),
            _ => format!("<{name} object at {address:#x}>"),
        })
    }

    /// The word after the object's header, which is the length of a container or a text.
    fn first_field(&mut self, address: u64) -> Result<u64> {
        self.objects.memory.peek_word(address, self.objects.layout.object.header)
    }

    /// The name of its type, and whether that is written in C.
    fn type_of(&mut self, address: u64) -> Result<(String, bool)> {
        let (memory, at) = (&mut *self.objects.memory, &self.objects.layout.object);
        let class = memory.peek_word(address, at.type_of)?;
        // `tp_name` is the field before `tp_basicsize`.
        let text = memory.peek_word(class, at.basic_size.wrapping_sub(8))?;
        let mut name = Vec::new();
        for offset in 0..MAX_TYPE_NAME {
            match memory.peek_fields(text.wrapping_add(offset), 1)?.byte(0) {
                0 => break,
                byte => name.push(byte),
            }
        }
        Ok((String::from_utf8_lossy(&name).into_owned(), memory.peek_word(class, at.flags)? & HEAP_TYPE == 0))
    }

    fn integer(&mut self, address: u64) -> Result<String> {
        let size = self.first_field(address)?;
        let (count, is_negative) = match self.objects.layout.minor {
            12.. => (size >> 3, size & 3 == 2),
            _ => ((size as i64).unsigned_abs(), (size as i64) < 0),
        };
        if count > MAX_DIGITS {
            return Ok(format!("<int of more than {} bits>", 30u64.saturating_mul(count - 1)));
        }
        let start = address.wrapping_add(self.objects.layout.object.header + 8);
        let digits = self.objects.memory.peek_fields(start, 4 * count)?;
        let magnitude: u128 = (0..count).map(|index| u128::from(digits.int(4 * index) as u32) << (30 * index)).sum();
        Ok(format!("{}{magnitude}", if is_negative { "-" } else { "" }))
    }

    fn rest_of_text(&mut self, address: u64) -> Result<String> {
        let len = self.first_field(address)?;
        Ok(if len > MAX_TEXT { format!("... (length {len})") } else { String::new() })
    }

    fn shown_items(&self, len: u64, depth: u32) -> u64 {
        if depth < MAX_DEPTH { len.min(MAX_ITEMS).min(self.allowance) } else { 0 }
    }

    fn sequence(&mut self, address: u64, items: u64, depth: u32) -> Result<String> {
        let len = self.first_field(address)?;
        let mut shown = Vec::new();
        for index in 0..self.shown_items(len, depth) {
            let item = self.objects.memory.peek_word(items, 8 * index)?;
            shown.push(self.describe_within(item, depth + 1)?);
        }
        Ok(join(shown, len))
    }

    fn dict(&mut self, address: u64, depth: u32) -> Result<String> {
        let len = self.first_field(address)?;
        let count = if len <= MAX_DICT_LEN { self.shown_items(len, depth) } else { 0 };
        let entries = if count > 0 { self.objects.dict(address)? } else { Vec::new() };
        if (entries.len() as u64) < count {
            return Err(Error::Inconsistent { what: "dict", address });
        }
        let mut shown = Vec::new();
        for &(key, value) in &entries[..count as usize] {
            let key = self.describe_within(key, depth + 1)?;
            shown.push(format!("{key}: {}", self.describe_within(value, depth + 1)?));
        }
        Ok(join(shown, len))
    }
}

fn join(mut shown: Vec<String>, len: u64) -> String {
    let hidden = len - shown.len() as u64;
    if hidden > 0 {
        shown.push(format!("... {hidden} more"));
    }
    shown.join(", ")
}

/// Rust chooses the same digits and the same form as Python, which also gives an exponent a sign and two digits.
fn float(value: f64) -> String {
    let text = format!("{value:?}").to_lowercase();
    match text.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
        Some((digits, Ok(exponent))) => format!("{digits}e{exponent:+03}"),
        _ => text,
    }
}

fn quoted(points: &[u32], is_printable: impl Fn(char) -> bool) -> String {
    let holds = |quote: char| points.contains(&quote.into());
    let quote = if holds('\'') && !holds('"') { '"' } else { '\'' };
    let escape = |&point: &u32| match char::from_u32(point) {
        Some(character) if character == quote || "\\\n\r\t".contains(character) => {
            character.escape_default().to_string()
        }
        Some(character) if is_printable(character) => character.to_string(),
        _ if point <= 0xff => format!("\\x{point:02x}"),
        _ if point <= 0xffff => format!("\\u{point:04x}"),
        _ => format!("\\U{point:08x}"),
    };
    format!("{quote}{}{quote}", String::from_iter(points.iter().map(escape)))
}

/// Python's `str.isprintable`. Rust escapes the same characters, and a combining one too unless it follows another.
fn is_printable(character: char) -> bool {
    matches!(character, ' '..='~') || format!("a{character}").escape_debug().count() == 2
}
