//! The fields of a C structure that was copied.

/// The low bits of a reference in a frame are tags.
pub(crate) const TAG_BITS: u64 = 3;

/// A copy of a C struct. A field outside the copy reads as zero, which every caller treats as "absent".
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a>(pub &'a [u8]);

impl Fields<'_> {
    #[inline]
    fn array<const N: usize>(self, offset: u64) -> [u8; N] {
        self.0.get(offset as usize..).and_then(|rest| rest.first_chunk()).copied().unwrap_or([0; N])
    }

    #[inline]
    pub fn word(self, offset: u64) -> u64 {
        u64::from_le_bytes(self.array(offset))
    }

    #[inline]
    pub fn int(self, offset: u64) -> i32 {
        i32::from_le_bytes(self.array(offset))
    }

    #[inline]
    pub fn byte(self, offset: u64) -> u8 {
        self.array::<1>(offset)[0]
    }
}
