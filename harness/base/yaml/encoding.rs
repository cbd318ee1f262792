//! Bytes to text and back, in the encodings that a YAML or JSON file may have.

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

/// How a file's text is saved. It is kept so that an edited file is saved in the same way.
#[derive(Clone, Copy)]
pub struct Encoding {
    charset: &'static encoding_rs::Encoding,
    has_byte_order_mark: bool,
}

impl Default for Encoding {
    fn default() -> Self {
        Self { charset: UTF_8, has_byte_order_mark: false }
    }
}

pub fn decode(bytes: &[u8]) -> Result<(String, Encoding), String> {
    // YAML 1.2, section 5.2: without a byte-order mark, the zero bytes of the first character give the encoding.
    let unmarked = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, ..] => return Err("it is UTF-32, or not text".into()),
        [_, 0, ..] => UTF_16LE,
        [0, _, ..] => UTF_16BE,
        _ => UTF_8,
    };
    let (text, charset, is_malformed) = unmarked.decode(bytes);
    if is_malformed {
        let line = text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() + 1;
        return Err(format!("line {line} is not {}", charset.name()));
    }
    let has_byte_order_mark = encoding_rs::Encoding::for_bom(bytes).is_some();
    Ok((text.trim_start_matches('\u{feff}').to_owned(), Encoding { charset, has_byte_order_mark }))
}

impl Encoding {
    pub fn encode(self, text: &str) -> Vec<u8> {
        let text = if self.has_byte_order_mark { format!("\u{feff}{text}") } else { text.to_owned() };
        // encoding_rs reads UTF-16, but does not write it.
        if self.charset == UTF_16LE {
            text.encode_utf16().flat_map(u16::to_le_bytes).collect()
        } else if self.charset == UTF_16BE {
            text.encode_utf16().flat_map(u16::to_be_bytes).collect()
        } else {
            text.into_bytes()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case(b"a\xc3\xa9")]
    #[case(b"\xef\xbb\xbfa\xc3\xa9")]
    #[case(b"\xff\xfea\0\xe9\0")]
    #[case(b"\xfe\xff\0a\0\xe9")]
    #[case(b"a\0\xe9\0")]
    #[case(b"\0a\0\xe9")]
    fn every_encoding_gives_the_same_text_and_is_written_back(#[case] bytes: &[u8]) {
        let (text, encoding) = decode(bytes).unwrap();
        assert_eq!(text, "aé");
        assert_eq!(encoding.encode(&text), bytes);
    }

    #[test]
    fn another_encoding_is_refused_with_its_line() {
        assert_eq!(decode(b"a: 1\nb: caf\xe9\n").err().unwrap(), "line 2 is not UTF-8");
    }
}
