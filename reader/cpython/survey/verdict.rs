//! What the bytes at one possible `_PyRuntime` say about it.

use super::{Candidate, Role};
use crate::Result;
use crate::cpython::Version;
use crate::cpython::layout::Layout;
use crate::cpython::offsets::{COOKIE, Offsets, PREAMBLE_LEN};
use crate::cpython::version::NEWEST_MINOR;
use crate::error::unless_torn;
use crate::memory::Fields;
use crate::memory::{Region, Target};

/// The first mapping of what holds a runtime, and its end.
pub(super) type Place<'a> = (&'a Region, u64);

pub(super) enum State {
    Live(Box<Layout>),
    Dormant,
    /// It has a runtime's marks, but not its own interpreters.
    Imitation,
    /// Whether it has been started is only what its first bytes suggest.
    Unsupported {
        what: String,
        started: bool,
    },
}

pub(super) struct Found {
    pub state: State,
    pub region: Region,
    pub end: u64,
    pub address: Option<u64>,
    pub version: Option<Version>,
    /// Its main interpreter.
    pub main: u64,
    evidence: &'static str,
    found_there: String,
    offsets: Offsets,
}

impl Found {
    pub fn candidate(&self) -> Candidate {
        let (role, evidence) = match &self.state {
            State::Live(_) => (Role::Live, self.evidence.into()),
            State::Dormant => (Role::Dormant, self.evidence.into()),
            State::Imitation => (Role::Decoy, self.evidence.into()),
            State::Unsupported { what, started } => {
                (if *started { Role::Live } else { Role::Dormant }, format!("not examined: it is {what}"))
            }
        };
        Candidate {
            role,
            evidence,
            region: self.region.clone(),
            end: self.end,
            runtime: self.address,
            found_there: self.address.map(|_| self.found_there.clone()),
            python: self.version,
            offsets: self.offsets.named(),
        }
    }

    pub fn is_live(&self) -> bool {
        matches!(self.state, State::Live(_))
    }

    fn with(mut self, state: State, evidence: &'static str) -> Result<Self> {
        (self.state, self.evidence) = (state, evidence);
        Ok(self)
    }
}

fn read(target: &dyn Target, address: u64, len: usize) -> Result<Option<Vec<u8>>> {
    let mut bytes = vec![0; len];
    unless_torn(target.read(address, &mut bytes).map(|()| bytes))
}

fn word(target: &dyn Target, base: u64, offset: u64) -> Result<Option<u64>> {
    Ok(read(target, base.wrapping_add(offset), 8)?.map(|bytes| Fields(&bytes).word(0)))
}

/// What a reader that expects `_Py_DebugOffsets` at `address` would find.
pub(super) fn describe_bytes(target: &dyn Target, address: u64) -> Result<&'static str> {
    Ok(match read(target, address, COOKIE.len())? {
        None => "nothing readable",
        Some(bytes) if bytes == COOKIE => "the cookie, from the file's own bytes",
        Some(_) => "other data, no cookie",
    })
}

/// `version` is asked only if the runtime does not state its own.
pub(super) fn judge(
    target: &dyn Target,
    (region, end): Place,
    address: Option<u64>,
    version: &dyn Fn() -> Result<Option<Version>>,
) -> Result<Found> {
    let preamble = address.map(|address| read(target, address, PREAMBLE_LEN)).transpose()?.flatten();
    let preamble = preamble.as_deref().filter(|bytes| bytes.starts_with(COOKIE)).map(Fields);
    let mut found = Found {
        state: State::Dormant,
        region: region.clone(),
        end,
        address,
        version: preamble.map_or_else(version, |preamble| Ok(Version::from_hex(preamble.word(8))))?,
        main: 0,
        evidence: "never started",
        found_there: if preamble.is_some() { "the cookie" } else { "a runtime of a version without the cookie" }.into(),
        offsets: Offsets::default(),
    };
    let Some(version) = found.version else { return Ok(found) };
    if let Some(what) = version.refusal() {
        let started = address.map_or(Ok(true), |address| seems_started(target, address))?;
        // The place of a table's members may change, but a runtime that is all zeros is certainly not running.
        return found.with(
            if started || preamble.is_some() { State::Unsupported { what, started } } else { State::Dormant },
            "never started",
        );
    }
    let Some(address) = address else { return Ok(found) };
    let (minor, offsets) = match offsets_of(target, address, version)? {
        Ok(found) => found,
        Err(what) => return found.with(State::Unsupported { what, started: seems_started(target, address)? }, ""),
    };
    found.offsets = offsets;
    let layout = Layout::new(version, minor, preamble.is_some_and(|preamble| preamble.word(16) != 0), &found.offsets);
    let at = &layout.runtime;
    let Some(flags) = read(target, address.wrapping_add(at.core_initialized).wrapping_sub(4), 12)? else {
        return found.with(State::Imitation, "its state is unreadable");
    };
    let field = |offset| word(target, address, offset).map(Option::unwrap_or_default);
    let (head, finalizing) = (field(at.head)?, field(at.finalizing)? != 0);
    found.main = field(at.head + 8)?;
    found.found_there += if head == 0 { "; interpreters.head is null" } else { "; interpreters.head is set" };
    if head == 0 || found.main == 0 {
        found.with(State::Dormant, if finalizing { "no interpreter: it has been finalized" } else { "no interpreter" })
    } else if !owns(target, &layout, address, found.main)? {
        found.with(State::Imitation, "a copy of a runtime: the interpreter that it names belongs to another")
    } else if finalizing {
        found.with(State::Live(layout.into()), "finalizing, and its main interpreter is its own")
    } else if Fields(&flags).int(8) == 1 {
        found.with(State::Live(layout.into()), "initialized, and its main interpreter is its own")
    } else if Fields(&flags).int(4) == 1 {
        // From here on it runs Python code: `encodings`, `site` and whatever hangs in a `.pth` file.
        found.with(State::Live(layout.into()), "still starting, and its main interpreter is its own")
    } else {
        found.with(State::Dormant, "it has an interpreter, but is still starting")
    }
}

/// The series whose structures a runtime has, and its offsets. Or else what it is, as the reason not to read it.
type OffsetsOrRefusal = std::result::Result<(u8, Offsets), String>;

fn offsets_of(target: &dyn Target, runtime: u64, version: Version) -> Result<OffsetsOrRefusal> {
    if version.major() == 3 && version.minor() < 13 {
        return Ok(Ok((version.minor(), Offsets::builtin(version))));
    }
    let own = if version.major() == 3 { version.minor().min(NEWEST_MINOR) } else { NEWEST_MINOR };
    let table = read(target, runtime, Offsets::table_len(own))?.unwrap_or_default();
    if version.is_known() {
        let damaged = |fault| format!("Python {version} with a table of offsets that cannot be right: {fault}");
        return Ok(Offsets::from_table(own, Fields(&table)).map(|offsets| (own, offsets)).map_err(damaged));
    }
    let read_as = |minor| -> OffsetsOrRefusal {
        let offsets = Offsets::from_table(minor, Fields(&table))?;
        offsets.check_relations().map(|()| (minor, offsets))
    };
    // An early alpha still has the table of the series before it.
    let fitting = read_as(own).or_else(|fault| (13..own).rev().find_map(|minor| read_as(minor).ok()).ok_or(fault));
    Ok(fitting.map_err(|fault| {
        format!(
            "{}, with a table of offsets that fits no known release: read as that of 3.{own}, {fault}",
            version.as_unknown()
        )
    }))
}

/// For a runtime whose layout is not known. Without a table it starts with its flags, and every table so far has given
/// the place of the list of interpreters as its third member.
fn seems_started(target: &dyn Target, runtime: u64) -> Result<bool> {
    let Some(start) = read(target, runtime, PREAMBLE_LEN + 24)? else { return Ok(false) };
    if !start.starts_with(COOKIE) {
        return Ok(start.iter().any(|&byte| byte != 0));
    }
    Ok(word(target, runtime, Fields(&start).word(PREAMBLE_LEN as u64 + 16))?.is_some_and(|head| head != 0))
}

fn owns(target: &dyn Target, layout: &Layout, runtime: u64, main: u64) -> Result<bool> {
    if let Some(size) = layout.runtime.size {
        // The main interpreter is a member of the runtime.
        return Ok(main.wrapping_sub(runtime) < size);
    }
    if let Some(back) = layout.interpreter.runtime {
        return Ok(word(target, main, back)? == Some(runtime));
    }
    // 3.8 has neither sign. Its newest thread may end as we look, so look more than once.
    for _ in 0..5 {
        if let Some(thread) = word(target, main, layout.interpreter.threads)?
            && word(target, thread, layout.thread.interpreter)? == Some(main)
        {
            return Ok(true);
        }
    }
    Ok(false)
}
