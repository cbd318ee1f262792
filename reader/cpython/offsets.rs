//! Where each field lies, by name. From 3.13 the target says so itself; before that, the table here does.
//!
//! The tests check every value, the derived ones too, against each interpreter's own headers with a C compiler.

use super::Version;
use crate::memory::Fields;

pub(crate) const COOKIE: &[u8; 8] = b"xdebugpy";
/// The cookie, the version and the free-threading flag.
pub(crate) const PREAMBLE_LEN: usize = 24;
/// No structure of CPython comes near this size.
const MAX_OFFSET: u64 = 16 << 20;
/// Frames, thread states and object headers are copied whole, so they must be small.
const MAX_COPIED_STRUCT: u64 = 4096;

const __: u16 = u16::MAX;

/// For 3.8, 3.9, 3.10, 3.11 and 3.12. Names follow `_Py_DebugOffsets` where it has one.
#[rustfmt::skip]
const BEFORE_3_13: &[(&str, &str, [u16; 5])] = &[
    ("runtime_state", "core_initialized",      [   8,   8,   8,  12,  12]),
    ("runtime_state", "finalizing",            [  16,  16,  16,  24,  24]),
    ("runtime_state", "interpreters_head",     [  32,  32,  32,  40,  40]),
    ("runtime_state", "gil",                   [1152, 352, 352, 360,  __]),
    ("runtime_state", "gc",                    [ 344,  __,  __,  __,  __]),
    ("gc", "collecting",                       [ 200, 200, 200, 200, 200]),
    ("gil", "holder",                          [   8,   8,   8,   8,   8]),
    ("gil", "locked",                          [  16,  16,  16,  16,  16]),
    ("interpreter_state", "id",                [  16,  24,  24,  48,   8]),
    ("interpreter_state", "next",              [   0,   0,   0,   0,   0]),
    ("interpreter_state", "threads_head",      [   8,   8,   8,  16,  72]),
    ("interpreter_state", "runtime",           [  __,  16,  16,  40,  96]),
    ("interpreter_state", "gc",                [  __, 616, 616, 648, 112]),
    ("interpreter_state", "imports_modules",   [  56, 856, 856, 888, 944]),
    ("interpreter_state", "ceval_gil",         [  __,  __,  __,  __, 384]),
    ("thread_state", "prev",                   [   0,   0,   0,   0,   0]),
    ("thread_state", "next",                   [   8,   8,   8,   8,   8]),
    ("thread_state", "interp",                 [  16,  16,  16,  16,  16]),
    ("thread_state", "current_frame",          [  24,  24,  24,  __,  __]),
    ("thread_state", "tracing",                [  44,  44,  44,  __,  __]),
    ("thread_state", "cframe",                 [  __,  __,  __,  56,  56]),
    ("thread_state", "thread_id",              [ 176, 176, 176, 152, 136]),
    ("thread_state", "native_thread_id",       [  __,  __,  __, 160, 144]),
    ("thread_state", "datastack_chunk",        [  __,  __,  __, 296, 232]),
    ("cframe", "current_frame",                [  __,  __,  __,   8,   0]),
    ("interpreter_frame", "previous",          [  24,  24,  24,  48,   8]),
    ("interpreter_frame", "executable",        [  32,  32,  32,  32,   0]),
    ("interpreter_frame", "function",          [  __,  __,  __,   0,  16]),
    ("interpreter_frame", "locals",            [ 360, 360, 352,  __,  __]),
    ("interpreter_frame", "valuestack",        [  64,  64,  64,  __,  __]),
    ("interpreter_frame", "generator",         [  96,  96,  88,  __,  __]),
    ("interpreter_frame", "trace",             [  80,  80,  72,  __,  __]),
    ("interpreter_frame", "lasti",             [ 104, 104,  96,  __,  __]),
    ("interpreter_frame", "lineno",            [ 108, 108, 100,  __,  __]),
    ("interpreter_frame", "state",             [ 116, 116, 108,  __,  __]),
    ("interpreter_frame", "instr_ptr",         [  __,  __,  __,  56,  56]),
    ("interpreter_frame", "stacktop",          [  __,  __,  __,  64,  64]),
    ("interpreter_frame", "is_entry",          [  __,  __,  __,  68,  __]),
    ("interpreter_frame", "owner",             [  __,  __,  __,  69,  70]),
    ("interpreter_frame", "localsplus",        [  __,  __,  __,  72,  72]),
    ("code_object", "size",                    [ 176, 176, 176,  __,  __]),
    ("code_object", "firstlineno",             [  40,  40,  40,  72,  68]),
    ("code_object", "code",                    [  48,  48,  48,  __,  __]),
    ("code_object", "argcount",                [  16,  16,  16,  56,  52]),
    ("code_object", "stacksize",               [  32,  32,  32,  68,  __]),
    ("code_object", "nlocalsplus",             [  __,  __,  __,  76,  72]),
    ("code_object", "framesize",               [  __,  __,  __,  __,  76]),
    ("code_object", "version",                 [  __,  __,  __,  __,  92]),
    ("code_object", "filename",                [ 104, 104, 104, 112, 112]),
    ("code_object", "name",                    [ 112, 112, 112, 120, 120]),
    ("code_object", "qualname",                [  __,  __,  __, 128, 128]),
    ("code_object", "linetable",               [ 120, 120, 120, 136, 136]),
    ("code_object", "firsttraceable",          [  __,  __,  __, 168, 176]),
    ("code_object", "co_code_adaptive",        [  __,  __,  __, 184, 192]),
    ("function_object", "closure",             [  48,  48,  72,  __,  __]),
    ("function_object", "code",                [  16,  16,  48,  __,  __]),
    ("pyobject", "size",                       [  16,  16,  16,  16,  16]),
    ("pyobject", "ob_type",                    [   8,   8,   8,   8,   8]),
    ("type_object", "tp_basicsize",            [  32,  32,  32,  32,  32]),
    ("type_object", "tp_flags",                [ 168, 168, 168, 168, 168]),
    ("type_object", "tp_dictoffset",           [ 288, 288, 288, 288, 288]),
    ("heap_type_object", "ht_cached_keys",     [  __,  __,  __, 872, 880]),
    ("dict_object", "ma_keys",                 [  32,  32,  32,  32,  32]),
    ("dict_object", "ma_values",               [  40,  40,  40,  40,  40]),
    ("bytes_object", "ob_sval",                [  32,  32,  32,  32,  32]),
    ("unicode_object", "state",                [  32,  32,  32,  32,  32]),
    ("unicode_object", "asciiobject_size",     [  48,  48,  48,  48,  40]),
    ("unicode_object", "compactunicodeobject_size", [72, 72, 72, 72,  56]),
];

/// The members of `_Py_DebugOffsets` in order. `name@14` exists from 3.14.
const DEBUG_OFFSETS: &[(&str, &str)] = &[
    ("runtime_state", "size finalizing interpreters_head"),
    (
        "interpreter_state",
        "size id next threads_head threads_main@14 gc imports_modules sysdict builtins ceval_gil gil_runtime_state \
         gil_runtime_state_enabled gil_runtime_state_locked gil_runtime_state_holder code_object_generation@14 \
         tlbc_generation@14",
    ),
    (
        "thread_state",
        "size prev next interp current_frame base_frame@15 last_profiled_frame@15 last_profiled_frame_seq@15 thread_id \
         native_thread_id datastack_chunk status holds_gil@15 gil_requested@15 current_exception@15 exc_state@15",
    ),
    ("err_stackitem", "exc_value@15"),
    ("interpreter_frame", "size previous executable instr_ptr localsplus owner stackpointer@14 tlbc_index@14"),
    (
        "code_object",
        "size filename name qualname linetable firstlineno argcount localsplusnames localspluskinds co_code_adaptive \
         co_tlbc@14",
    ),
    ("pyobject", "size ob_type"),
    ("type_object", "size tp_name tp_repr tp_flags tp_basicsize@15 tp_dictoffset@15"),
    ("heap_type_object", "size@15 ht_cached_keys@15"),
    ("tuple_object", "size ob_item ob_size"),
    ("list_object", "size ob_item ob_size"),
    ("set_object", "size@14 used@14 table@14 mask@14"),
    ("dict_object", "size ma_keys ma_values"),
    ("float_object", "size ob_fval"),
    ("long_object", "size lv_tag ob_digit"),
    ("bytes_object", "size ob_size ob_sval"),
    ("unicode_object", "size state length asciiobject_size compactunicodeobject_size@15"),
    ("gc", "size collecting frame@15 generation_stats_size@15 generation_stats@15"),
    ("gen_object", "size@14 gi_name@14 gi_iframe@14 gi_frame_state@14"),
    ("llist_node", "next@14 prev@14"),
    (
        "debugger_support",
        "eval_breaker@14 remote_debugger_support@14 remote_debugging_enabled@14 debugger_pending_call@14 \
         debugger_script_path@14 debugger_script_path_size@14",
    ),
];

/// A member, another or nothing, and the distance from that to the first, in every release that has a table.
const RELATIONS: &[(&str, &str, i64)] = &[
    ("gil.holder", "", 8),
    ("gil.locked", "", 16),
    ("thread_state.prev", "", 0),
    ("thread_state.next", "", 8),
    ("thread_state.interp", "", 16),
    ("thread_state.native_thread_id", "thread_state.thread_id", 8),
    ("interpreter_frame.executable", "", 0),
    ("interpreter_frame.previous", "", 8),
    ("code_object.name", "code_object.filename", 8),
    ("code_object.qualname", "code_object.name", 8),
    ("code_object.linetable", "code_object.qualname", 8),
    ("code_object.localspluskinds", "code_object.localsplusnames", 8),
    ("pyobject.ob_type", "pyobject.size", -8),
    ("type_object.tp_name", "pyobject.size", 8),
    ("tuple_object.ob_size", "pyobject.size", 0),
    ("list_object.ob_size", "pyobject.size", 0),
    ("dict_object.ma_values", "dict_object.ma_keys", 8),
    ("float_object.ob_fval", "pyobject.size", 0),
    ("bytes_object.ob_size", "pyobject.size", 0),
    ("unicode_object.length", "pyobject.size", 0),
    ("unicode_object.state", "unicode_object.length", 16),
];

fn members(minor: u8) -> impl Iterator<Item = (&'static str, &'static str)> {
    let all = DEBUG_OFFSETS.iter().flat_map(|(group, names)| names.split(' ').map(move |name| (*group, name)));
    all.filter_map(move |(group, name)| match name.split_once('@') {
        Some((name, since)) => since.parse().is_ok_and(|since| minor >= since).then_some((group, name)),
        None => Some((group, name)),
    })
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Offsets(Vec<(&'static str, &'static str, u64)>);

impl Offsets {
    pub fn builtin(version: Version) -> Self {
        let column = usize::from(version.minor()).wrapping_sub(8);
        let value = |row: &[u16; 5]| row.get(column).copied().filter(|&value| value != __);
        Self(BEFORE_3_13.iter().filter_map(|(group, name, row)| Some((*group, *name, value(row)?.into()))).collect())
    }

    pub fn table_len(minor: u8) -> usize {
        PREAMBLE_LEN + 8 * members(minor).count()
    }

    /// Reads a target's `_Py_DebugOffsets`, as 3.`minor` lays it out. The error names the first member that cannot be right.
    pub fn from_table(minor: u8, table: Fields) -> Result<Self, String> {
        let values = (PREAMBLE_LEN as u64..).step_by(8).map(|at| table.word(at));
        let mut offsets = Self(members(minor).zip(values).map(|((group, name), value)| (group, name, value)).collect());
        for &(group, name, value) in &offsets.0 {
            let limit = match (group, name) {
                ("runtime_state" | "interpreter_state" | "gc" | "debugger_support", _) if name.ends_with("size") => {
                    MAX_OFFSET
                }
                _ if name.ends_with("size") => MAX_COPIED_STRUCT,
                ("gc", _) => MAX_OFFSET,
                _ => offsets.get(group, "size").unwrap_or(MAX_OFFSET),
            };
            if value > limit || (name == "size" && value == 0) {
                return Err(format!("{group}.{name} is {value}"));
            }
        }
        offsets.derive(minor).ok_or("its members are out of order")?;
        Ok(offsets)
    }

    /// For a version that we do not know: whether each member has the meaning that we gave it. The table holds no names,
    /// so one new member shifts all later ones, and these relations then fail. The error names the first that does.
    pub fn check_relations(&self) -> Result<(), String> {
        let at = |name: &str| name.split_once('.').and_then(|(group, name)| self.get(group, name)).unwrap_or(0);
        for &(member, base, distance) in RELATIONS {
            if at(member).checked_add_signed(-distance) != Some(at(base)) {
                return Err(format!("{member} is {}", at(member)));
            }
        }
        Ok(())
    }

    /// Adds the fields that the table leaves out, from their fixed distance to one that it has.
    fn derive(&mut self, minor: u8) -> Option<()> {
        let code_tail =
            if self.get("code_object", "co_tlbc").unwrap_or(0) != 0 { "co_tlbc" } else { "co_code_adaptive" };
        let gil = self.get("interpreter_state", "gil_runtime_state")? as i64;
        let rules = [
            ("runtime_state", "core_initialized", "runtime_state", "finalizing", -12, true),
            ("gil", "holder", "interpreter_state", "gil_runtime_state_holder", -gil, true),
            ("gil", "locked", "interpreter_state", "gil_runtime_state_locked", -gil, true),
            ("interpreter_frame", "function", "interpreter_frame", "previous", 8, true),
            ("interpreter_frame", "stacktop", "interpreter_frame", "instr_ptr", 8, minor == 13),
            ("code_object", "nlocalsplus", "code_object", "firstlineno", 4, true),
            ("code_object", "framesize", "code_object", "firstlineno", 8, true),
            ("code_object", "version", "code_object", "firstlineno", 24, true),
            ("code_object", "firsttraceable", "code_object", code_tail, -16, true),
            ("type_object", "tp_basicsize", "type_object", "tp_name", 8, minor < 15),
            ("type_object", "tp_dictoffset", "type_object", "tp_flags", 120, minor < 15),
            ("heap_type_object", "ht_cached_keys", "type_object", "size", 464, minor < 15),
            ("unicode_object", "compactunicodeobject_size", "unicode_object", "asciiobject_size", 16, minor < 15),
        ];
        for (group, name, from_group, from_name, distance, applies) in rules {
            if applies {
                let value = self.get(from_group, from_name)?.checked_add_signed(distance)?;
                self.0.push((group, name, value));
            }
        }
        Some(())
    }

    pub fn get(&self, group: &str, name: &str) -> Option<u64> {
        self.0.iter().find(|entry| entry.1 == name && entry.0 == group).map(|entry| entry.2)
    }

    pub fn named(&self) -> Vec<(String, u64)> {
        self.0.iter().map(|(group, name, value)| (format!("{group}.{name}"), *value)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case(13, 584)]
    #[case(14, 760)]
    #[case(15, 888)]
    fn the_table_has_the_size_of_the_real_one(#[case] minor: u8, #[case] len: usize) {
        assert_eq!(Offsets::table_len(minor), len);
    }
}
