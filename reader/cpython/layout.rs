//! The offsets that the walk uses, looked up once. A field that a version lacks is `None`, or 0 where it is never read.

use super::Version;
use super::offsets::Offsets;

// The values of a frame's `owner`, from 3.11.
pub(super) const OWNED_BY_THREAD: u8 = 0;
pub(super) const OWNED_BY_GENERATOR: u8 = 1;
/// From this owner up, a frame only marks where C code entered the interpreter.
pub(super) const OWNED_BY_C: u8 = 3;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    pub version: Version,
    /// The series whose structures it is read by. That is its own, unless its version is not known.
    pub minor: u8,
    pub free_threaded: bool,
    pub runtime: Runtime,
    pub interpreter: Interpreter,
    pub thread: Thread,
    pub frame: Frame,
    pub code: Code,
    pub object: Object,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Runtime {
    pub size: Option<u64>,
    /// `preinitialized` is the int before it, and `initialized` the int after.
    pub core_initialized: u64,
    pub finalizing: u64,
    /// `interpreters.main` is the word after it.
    pub head: u64,
    pub gil: Option<u64>,
    pub gil_holder: u64,
    pub gil_locked: u64,
    /// In 3.8, the garbage collector's state is the runtime's.
    pub collecting: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Interpreter {
    pub id: u64,
    pub next: u64,
    pub threads: u64,
    pub runtime: Option<u64>,
    pub modules: u64,
    pub gil: u64,
    /// An int that is set during a garbage collection.
    pub collecting: u64,
    pub code_generation: Option<u64>,
    pub tlbc_generation: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Thread {
    /// How much of it to copy.
    pub len: u64,
    pub prev: u64,
    pub next: u64,
    pub interpreter: u64,
    pub frame: u64,
    /// Where `frame` leads to a `_PyCFrame`: the offset of the current frame in that.
    pub in_cframe: Option<u64>,
    pub ident: u64,
    pub native_id: Option<u64>,
    pub status: u64,
    /// `datastack_top` is the word after it.
    pub chunk: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Frame {
    pub len: u64,
    pub previous: u64,
    pub code: u64,
    pub instruction: u64,
    pub owner: u64,
    pub is_entry: Option<u64>,
    pub stacktop: Option<u64>,
    pub stack_pointer: Option<u64>,
    pub tlbc_index: Option<u64>,
    pub lasti: u64,
    pub lineno: u64,
    pub trace: u64,
    pub first_local: u64,
    pub function: u64,
    pub state: u64,
    pub value_stack: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Code {
    /// The type's `tp_basicsize`. From 3.11 the bytecode starts there.
    pub len: u64,
    pub first_line: u64,
    pub filename: u64,
    pub name: u64,
    pub qualname: Option<u64>,
    pub line_table: u64,
    /// Up to 3.10, the bytecode is a bytes object.
    pub code: Option<u64>,
    pub first_traceable: u64,
    pub locals: u64,
    pub parameters: u64,
    pub stack_size: u64,
    pub frame_size: Option<u64>,
    pub version: Option<u64>,
    pub tlbc: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Object {
    /// The size of `PyObject`, and so where a string's length, an `ob_size` or a module's dict lies.
    pub header: u64,
    pub type_of: u64,
    pub basic_size: u64,
    pub flags: u64,
    pub dict_offset: u64,
    pub cached_keys: u64,
    pub dict_keys: u64,
    pub dict_values: u64,
    pub bytes_data: u64,
    pub str_state: u64,
    pub ascii_data: u64,
    pub compact_data: u64,
}

impl Layout {
    pub fn new(version: Version, minor: u8, free_threaded: bool, offsets: &Offsets) -> Self {
        // The table says 0 for a field that this build lacks.
        let optional = |group, name| offsets.get(group, name).filter(|&offset| offset != 0);
        let at = |group, name| offsets.get(group, name).unwrap_or(0);
        let (runtime, interpreter) = ("runtime_state", "interpreter_state");
        let (thread, frame, code) = ("thread_state", "interpreter_frame", "code_object");
        let last_thread_field = ["thread_id", "native_thread_id", "datastack_chunk"].map(|name| at(thread, name));
        Self {
            version,
            minor,
            free_threaded,
            runtime: Runtime {
                size: optional(runtime, "size"),
                core_initialized: at(runtime, "core_initialized"),
                finalizing: at(runtime, "finalizing"),
                head: at(runtime, "interpreters_head"),
                gil: optional(runtime, "gil"),
                gil_holder: at("gil", "holder"),
                gil_locked: at("gil", "locked"),
                collecting: optional(runtime, "gc").map(|gc| gc + at("gc", "collecting")),
            },
            interpreter: Interpreter {
                id: at(interpreter, "id"),
                next: at(interpreter, "next"),
                threads: at(interpreter, "threads_head"),
                runtime: optional(interpreter, "runtime"),
                modules: at(interpreter, "imports_modules"),
                gil: at(interpreter, "ceval_gil"),
                collecting: at(interpreter, "gc") + at("gc", "collecting"),
                code_generation: optional(interpreter, "code_object_generation"),
                tlbc_generation: optional(interpreter, "tlbc_generation"),
            },
            thread: Thread {
                len: last_thread_field.into_iter().max().unwrap_or(0) + if minor < 11 { 8 } else { 16 },
                prev: at(thread, "prev"),
                next: at(thread, "next"),
                interpreter: at(thread, "interp"),
                frame: optional(thread, "cframe").unwrap_or(at(thread, "current_frame")),
                in_cframe: offsets.get("cframe", "current_frame"),
                ident: at(thread, "thread_id"),
                native_id: optional(thread, "native_thread_id"),
                status: at(thread, "status"),
                chunk: at(thread, "datastack_chunk"),
            },
            frame: Frame {
                len: optional(frame, "localsplus").unwrap_or(at(frame, "state") + 1),
                previous: at(frame, "previous"),
                code: at(frame, "executable"),
                instruction: at(frame, "instr_ptr"),
                owner: at(frame, "owner"),
                is_entry: optional(frame, "is_entry"),
                stacktop: optional(frame, "stacktop"),
                stack_pointer: optional(frame, "stackpointer"),
                tlbc_index: optional(frame, "tlbc_index"),
                lasti: at(frame, "lasti"),
                lineno: at(frame, "lineno"),
                trace: at(frame, "trace"),
                first_local: at(frame, "locals"),
                function: at(frame, "function"),
                state: at(frame, "state"),
                value_stack: at(frame, "valuestack"),
            },
            code: Code {
                len: optional(code, "co_code_adaptive").unwrap_or(at(code, "size")),
                first_line: at(code, "firstlineno"),
                filename: at(code, "filename"),
                name: at(code, "name"),
                qualname: optional(code, "qualname"),
                line_table: at(code, "linetable"),
                code: optional(code, "code"),
                first_traceable: at(code, "firsttraceable"),
                locals: at(code, "nlocalsplus"),
                parameters: at(code, "argcount"),
                stack_size: at(code, "stacksize"),
                frame_size: optional(code, "framesize"),
                version: optional(code, "version"),
                tlbc: at(code, "co_tlbc"),
            },
            object: Object {
                header: at("pyobject", "size"),
                type_of: at("pyobject", "ob_type"),
                basic_size: at("type_object", "tp_basicsize"),
                flags: at("type_object", "tp_flags"),
                dict_offset: at("type_object", "tp_dictoffset"),
                cached_keys: at("heap_type_object", "ht_cached_keys"),
                dict_keys: at("dict_object", "ma_keys"),
                dict_values: at("dict_object", "ma_values"),
                bytes_data: at("bytes_object", "ob_sval"),
                str_state: at("unicode_object", "state"),
                ascii_data: at("unicode_object", "asciiobject_size"),
                compact_data: at("unicode_object", "compactunicodeobject_size"),
            },
        }
    }
}
