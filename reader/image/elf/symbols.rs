//! Looks a name up in a loaded image's own hash table.

use super::headers::dynamic_values;
use crate::Result;
use crate::image::loaded::{Exports, entries};
use crate::memory::{Fields, Target, read_array, read_vec};
use object::LittleEndian as LE;
use object::elf::{self, DT_GNU_HASH, DT_HASH, DT_STRSZ, DT_STRTAB, DT_SYMTAB, SHN_UNDEF, Sym64};

const SYMBOL_LEN: usize = size_of::<Sym64<LE>>();
const MAX_HASH_CHAIN: usize = 4096;
const MAX_TABLE_BYTES: u64 = 64 << 20;

/// The dynamic symbol table, which survives stripping because the loader needs it.
pub(super) struct Symbols {
    bias: u64,
    table: u64,
    names: u64,
    names_len: u64,
    hash: Hash,
}

enum Hash {
    Gnu(u64),
    Classic(u64),
}

impl Symbols {
    pub(super) fn locate(dynamic: &[u8], bias: u64, image: std::ops::Range<u64>) -> Option<Self> {
        let entry = |tag| {
            let value = dynamic_values(dynamic, tag).next()?;
            // glibc relocates these in place, and musl does not.
            Some(if image.contains(&value) { value } else { value.wrapping_add(bias) })
        };
        let hash = entry(DT_GNU_HASH).map(Hash::Gnu).or_else(|| entry(DT_HASH).map(Hash::Classic))?;
        let names_len = dynamic_values(dynamic, DT_STRSZ).next().unwrap_or(0);
        Some(Self { bias, table: entry(DT_SYMTAB)?, names: entry(DT_STRTAB)?, names_len, hash })
    }

    /// The bytes of the whole table, and those of its names.
    pub(super) fn tables(&self, target: &dyn Target) -> Result<(Vec<u8>, Vec<u8>)> {
        let len = self.count(target)? * SYMBOL_LEN as u64;
        let table = read_vec(target, self.table, len.min(MAX_TABLE_BYTES) as usize)?;
        Ok((table, read_vec(target, self.names, self.names_len.min(MAX_TABLE_BYTES) as usize)?))
    }

    /// Only the hash table tells how many symbols there are. In GNU's, the last one ends the last chain.
    fn count(&self, target: &dyn Target) -> Result<u64> {
        let entry = |table: u64, index: u64| {
            read_array(target, table.wrapping_add(4 * index)).map(|bytes| u64::from(u32::from_le_bytes(bytes)))
        };
        let table = match self.hash {
            Hash::Classic(table) => return entry(table, 1),
            Hash::Gnu(table) => table,
        };
        let (buckets, first_hashed, bloom_words) = (entry(table, 0)?, entry(table, 1)?, entry(table, 2)?);
        let bucket_table = table.wrapping_add(16 + 8 * bloom_words);
        let starts = read_vec(target, bucket_table, (4 * buckets).min(MAX_TABLE_BYTES) as usize)?;
        let last_start = starts.as_chunks().0.iter().map(|start| u64::from(u32::from_le_bytes(*start))).max();
        let Some(last_start) = last_start.filter(|&start| start >= first_hashed) else { return Ok(first_hashed) };
        let chain = bucket_table.wrapping_add(4 * buckets);
        for index in (last_start..).take(MAX_HASH_CHAIN) {
            if entry(chain, index - first_hashed)? & 1 == 1 {
                return Ok(index + 1);
            }
        }
        Ok(last_start)
    }

    fn defined(&self, target: &dyn Target, index: u32, name: &str) -> Result<Option<u64>> {
        let bytes = read_array::<SYMBOL_LEN>(target, self.table.wrapping_add(u64::from(index) * SYMBOL_LEN as u64))?;
        let Some(symbol) = entries::<Sym64<LE>>(&bytes).iter().find(|symbol| symbol.st_shndx.get(LE) != SHN_UNDEF)
        else {
            return Ok(None);
        };
        let found = read_vec(target, self.names.wrapping_add(symbol.st_name.get(LE).into()), name.len() + 1)?;
        Ok((found.strip_suffix(&[0]) == Some(name.as_bytes())).then(|| self.bias.wrapping_add(symbol.st_value.get(LE))))
    }
}

impl Exports for Symbols {
    fn find(&self, target: &dyn Target, name: &str) -> Result<Option<u64>> {
        let entry = |table: u64, index: u32| {
            read_array(target, table.wrapping_add(4 * u64::from(index))).map(u32::from_le_bytes)
        };
        match self.hash {
            Hash::Gnu(table) => {
                let head = read_array::<12>(target, table)?;
                let [buckets, first_hashed, bloom_words] = [0, 4, 8].map(|at| Fields(&head).int(at) as u32);
                let hash = elf::gnu_hash(name.as_bytes());
                let Some(bucket) = hash.checked_rem(buckets) else { return Ok(None) };
                let bucket_table = table.wrapping_add(16 + 8 * u64::from(bloom_words));
                let chain = bucket_table.wrapping_add(4 * u64::from(buckets));
                let first = entry(bucket_table, bucket)?;
                for index in (first..u32::MAX).take(MAX_HASH_CHAIN).take_while(|_| first >= first_hashed.max(1)) {
                    let link = entry(chain, index - first_hashed)?;
                    if link | 1 == hash | 1
                        && let Some(address) = self.defined(target, index, name)?
                    {
                        return Ok(Some(address));
                    }
                    if link & 1 == 1 {
                        break;
                    }
                }
            }
            Hash::Classic(table) => {
                let buckets = entry(table, 0)?;
                let Some(bucket) = elf::hash(name.as_bytes()).checked_rem(buckets) else { return Ok(None) };
                let chain = table.wrapping_add(8 + 4 * u64::from(buckets));
                let mut index = entry(table.wrapping_add(8), bucket)?;
                for _ in 0..MAX_HASH_CHAIN {
                    if index == 0 {
                        break;
                    }
                    if let Some(address) = self.defined(target, index, name)? {
                        return Ok(Some(address));
                    }
                    index = entry(chain, index)?;
                }
            }
        }
        Ok(None)
    }
}
