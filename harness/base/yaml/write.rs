//! Values as YAML text.

use crate::error::{Context, Result};
use serde::Serialize;

/// In block style, with no line folded.
pub fn to_string(value: &impl Serialize) -> Result<String> {
    let options = serde_saphyr::ser_options! { compact_list_indent: false, min_fold_chars: usize::MAX, folded_wrap_chars: usize::MAX };
    serde_saphyr::to_string_with_options(value, options).doing("write YAML")
}
