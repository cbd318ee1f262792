//! Strings, bytes, integers, dicts and attributes.

use super::layout::Layout;
use crate::error::unless_torn;
use crate::memory::Memory;
use crate::memory::Span;
use crate::{Error, Result};
use std::fmt::Write;

const MAX_TEXT_BYTES: u64 = 64 << 20;
/// Only a text that is longer than this is taken to be damaged if it holds a NUL.
const LONG_TEXT_BYTES: u64 = 64 << 10;
const MAX_DICT_ENTRIES: u64 = 1 << 22;

const INLINE_VALUES: u64 = 1 << 2;
const MANAGED_DICT: u64 = 1 << 4;
const IS_INT: u64 = 1 << 24;
const IS_BYTES: u64 = 1 << 27;
const IS_STR: u64 = 1 << 28;
const IS_DICT: u64 = 1 << 29;

/// A value, with the memory that it was decoded from.
pub(crate) struct Sourced<T> {
    pub value: T,
    pub from: [Span; 2],
}

pub(crate) struct Objects<'a> {
    pub memory: &'a mut Memory,
    pub layout: &'a Layout,
}

impl Objects<'_> {
    fn word(&mut self, base: u64, offset: u64) -> Result<u64> {
        self.memory.peek_word(base, offset)
    }

    fn expect(&mut self, address: u64, flag: u64, what: &'static str) -> Result<()> {
        let class = self.word(address, self.layout.object.type_of)?;
        (self.word(class, self.layout.object.flags)? & flag != 0)
            .then_some(())
            .ok_or(Error::Inconsistent { what, address })
    }

    /// Where an object's length lies, and its contents if they take `width` bytes an item and start at `data`.
    fn extent(&mut self, address: u64, data: u64, width: u64, most: u64) -> Result<[Span; 2]> {
        let length = Span { address: address.wrapping_add(self.layout.object.header), len: 8 };
        let len = self.word(length.address, 0)?.min(most).saturating_mul(width);
        if len > MAX_TEXT_BYTES {
            // If it is not really that long, this is a torn read and not a limit.
            self.word(data, len - 8)?;
            return Err(Error::Limit { what: "bytes in one name or line table", limit: MAX_TEXT_BYTES });
        }
        Ok([length, Span { address: data, len }])
    }

    /// No more than the first `most` of them.
    pub fn bytes(&mut self, address: u64, most: u64) -> Result<Sourced<&[u8]>> {
        self.expect(address, IS_BYTES, "bytes object")?;
        let mut from = self.extent(address, address.wrapping_add(self.layout.object.bytes_data), 1, u64::MAX)?;
        from[1].len = from[1].len.min(most);
        Ok(Sourced { value: self.memory.peek_fields(from[1].address, from[1].len)?.0, from })
    }

    /// The first `most` bytes of a bytes object of any length.
    pub fn bytes_start(&mut self, address: u64, most: u64) -> Result<&[u8]> {
        self.expect(address, IS_BYTES, "bytes object")?;
        let len = self.word(address, self.layout.object.header)?.min(most);
        Ok(self.memory.peek_fields(address.wrapping_add(self.layout.object.bytes_data), len)?.0)
    }

    /// Where a tuple's items start, which is at the end of its fixed part.
    pub fn tuple_items(&mut self, address: u64) -> Result<u64> {
        let class = self.word(address, self.layout.object.type_of)?;
        Ok(address.wrapping_add(self.word(class, self.layout.object.basic_size)?))
    }

    pub fn string(&mut self, address: u64) -> Result<Sourced<String>> {
        self.string_start(address, u64::MAX)
    }

    /// The first `most` characters of a string.
    pub fn string_start(&mut self, address: u64, most: u64) -> Result<Sourced<String>> {
        let Sourced { value: points, from } = self.code_points(address, most)?;
        let mut value = String::new();
        for point in points {
            match char::from_u32(point) {
                Some(character) => value.push(character),
                None if point <= 0xffff => _ = write!(value, "\\u{point:04x}"),
                None => return Err(Error::Inconsistent { what: "string", address }),
            }
        }
        Ok(Sourced { value, from })
    }

    /// The first `most` of a string's code points, which may be lone surrogates.
    pub fn code_points(&mut self, address: u64, most: u64) -> Result<Sourced<impl Iterator<Item = u32>>> {
        self.expect(address, IS_STR, "string")?;
        let object = &self.layout.object;
        let state = self.memory.peek_fields(address.wrapping_add(object.str_state), 4)?.int(0);
        // Free-threaded builds from 3.14 give the `interned` bits a byte of their own.
        let state = state >> if self.layout.free_threaded && self.layout.minor >= 14 { 8 } else { 2 };
        let (width, compact, ascii) = (state & 7, state & 8 != 0, state & 16 != 0);
        if !matches!(width, 1 | 2 | 4) {
            return Err(Error::Inconsistent { what: "string", address });
        }
        let data = match (compact, ascii) {
            (true, true) => address.wrapping_add(object.ascii_data),
            (true, false) => address.wrapping_add(object.compact_data),
            (false, _) => self.word(address, object.compact_data)?,
        };
        let from = self.extent(address, data, width as u64, most)?;
        // A wrong length would pass the neighbouring objects off as text, and every frame would get a copy of it.
        // Such a text holds the NUL that ended the real one.
        if from[1].len > LONG_TEXT_BYTES {
            let start = self.memory.peek_fields(data, LONG_TEXT_BYTES)?.0;
            if start.chunks_exact(width as usize).any(|unit| unit.iter().all(|&byte| byte == 0)) {
                return Err(Error::Inconsistent { what: "string", address });
            }
        }
        let units = self.memory.peek_fields(data, from[1].len)?.0;
        if ascii && !units.is_ascii() {
            return Err(Error::Inconsistent { what: "string", address });
        }
        let point = |unit: &[u8]| unit.iter().rev().fold(0, |point, &byte| point << 8 | u32::from(byte));
        Ok(Sourced { value: units.chunks_exact(width as usize).map(point), from })
    }

    /// The low 64 bits of an integer's magnitude.
    pub fn integer(&mut self, address: u64) -> Result<u64> {
        self.expect(address, IS_INT, "integer")?;
        let size = self.word(address, self.layout.object.header)?;
        let count = if self.layout.minor >= 12 { size >> 3 } else { (size as i64).unsigned_abs() }.min(3);
        let digits = self.memory.peek_fields(address.wrapping_add(self.layout.object.header + 8), 4 * count)?;
        Ok((0..count).fold(0, |value, index| value | u64::from(digits.int(4 * index) as u32) << (30 * index)))
    }

    /// The addresses of a dict's keys and values.
    pub fn dict(&mut self, address: u64) -> Result<Vec<(u64, u64)>> {
        self.expect(address, IS_DICT, "dict")?;
        let keys = self.word(address, self.layout.object.dict_keys)?;
        let values = self.word(address, self.layout.object.dict_values)?;
        self.entries(keys, values)
    }

    /// `values` is 0 unless the values lie apart from the keys, as those of instances do.
    fn entries(&mut self, keys: u64, values: u64) -> Result<Vec<(u64, u64)>> {
        let (first, stride, count) = if self.layout.minor >= 11 {
            let header = self.memory.peek_fields(keys, 32)?;
            let index_bytes = 1u64.checked_shl(header.byte(9).into()).unwrap_or(0);
            // Only a table with keys other than strings stores their hashes.
            (index_bytes.wrapping_add(32), if header.byte(10) == 0 { 24 } else { 16 }, header.word(24))
        } else {
            let header = self.memory.peek_fields(keys, 40)?;
            let index_width =
                [0xff, 0xffff].iter().position(|&most| header.word(8) <= most).map_or(4, |step| 1 << step);
            (header.word(8).wrapping_mul(index_width).wrapping_add(40), 24, header.word(32))
        };
        // The table of indices, which lies before the first entry, has at least a byte for each.
        if count > MAX_DICT_ENTRIES.min(first) {
            return Err(Error::Inconsistent { what: "dict", address: keys });
        }
        let table = self.memory.peek_fields(keys.wrapping_add(first), count * stride)?;
        let entry = |index| (table.word((index + 1) * stride - 16), table.word((index + 1) * stride - 8));
        let mut entries: Vec<_> = (0..count).map(entry).collect();
        if values != 0 {
            let first_value = values.wrapping_add(if self.layout.minor >= 13 { 8 } else { 0 });
            let words = self.memory.peek_fields(first_value, 8 * count)?;
            entries.iter_mut().zip(0..).for_each(|(entry, index)| entry.1 = words.word(8 * index));
            // An older snapshot does not hold the order.
            if self.layout.minor >= 11
                && let Some(order) = unless_torn(self.insertion_order(values))?
            {
                entries = order.into_iter().filter_map(|index| entries.get(usize::from(index)).copied()).collect();
            }
        }
        entries.retain(|&(key, value)| key != 0 && value != 0);
        Ok(entries)
    }

    /// From 3.11 instances share their keys in any order, and each has the indices of its own beside its values.
    fn insertion_order(&mut self, values: u64) -> Result<Vec<u8>> {
        if self.layout.minor >= 13 {
            let header = self.memory.peek_fields(values, 2)?;
            let capacity = u64::from(header.byte(0));
            let len = u64::from(header.byte(1));
            return Ok(self.memory.peek_fields(values.wrapping_add(8 + 8 * capacity), len)?.0.to_vec());
        }
        let end = values.wrapping_sub(2);
        let len = u64::from(self.memory.peek_fields(end, 1)?.byte(0));
        Ok(self.memory.peek_fields(end.wrapping_sub(len), len)?.0.iter().rev().copied().collect())
    }

    /// Each key that is tried costs a read, so it matters which end they are tried from.
    pub fn lookup(&mut self, entries: impl IntoIterator<Item = (u64, u64)>, name: &str) -> Result<Option<u64>> {
        for (key, value) in entries {
            if self.word(key, self.layout.object.header)? == name.len() as u64
                && unless_torn(self.string(key))?.is_some_and(|key| key.value == name)
            {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    /// What the object's `__dict__` holds, or would hold if it were made.
    pub fn attributes(&mut self, address: u64) -> Result<Vec<(u64, u64)>> {
        let (object, minor) = (self.layout.object, self.layout.minor);
        let class = self.word(address, object.type_of)?;
        let flags = self.word(class, object.flags)?;
        let (dict, values) = if minor < 11 || flags & MANAGED_DICT == 0 {
            let offset = self.word(class, object.dict_offset)?;
            (if offset as i64 > 0 { self.word(address, offset)? } else { 0 }, 0)
        } else {
            let managed = self.word(address.wrapping_sub(if self.layout.free_threaded { 8 } else { 24 }), 0)?;
            match minor {
                11 => (managed, self.word(address.wrapping_sub(32), 0)?),
                12 if managed & 1 == 1 => (0, managed.wrapping_add(1)),
                13.. if flags & INLINE_VALUES != 0 => {
                    (managed, address.wrapping_add(self.word(class, object.basic_size)?))
                }
                _ => (managed, 0),
            }
        };
        match (dict, values) {
            (0, 0) => Ok(Vec::new()),
            (0, values) => {
                let keys = self.word(class, object.cached_keys)?;
                self.entries(keys, values)
            }
            (dict, _) => self.dict(dict),
        }
    }
}
