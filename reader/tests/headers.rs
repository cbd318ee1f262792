//! Every offset that the reader uses, against the interpreter's own headers.

use crate::support::{Python, cases, fixture, scratch, succeed};
use latchrig_reader::{Role, survey};
use std::fmt::Write;
use std::process::Command;

cases! {
    offsets_are_those_of_the_headers: Each [cc, headers],
}

fn offsets_are_those_of_the_headers(python: &Python) {
    let target = python.launch(&[]);
    target.truth();
    let live = survey(&*target.process()).unwrap().into_iter().find(|candidate| candidate.role == Role::Live).unwrap();
    check(python.compiler(), python.facts().minor, &live.offsets);
}

/// Nothing is run, so `compiler` may be one for another platform.
pub fn check(mut compiler: Command, minor: u8, offsets: &[(String, u64)]) {
    assert!(offsets.len() > 30, "{offsets:?}");
    let mut source = format!("#include \"{}\"\n", fixture("layout.h").display());
    for (index, (name, value)) in offsets.iter().enumerate() {
        let check = format!("_Static_assert({} == {value}, \"{name} is not {value}\");", name.replace('.', "__"));
        if minor < 13 {
            writeln!(source, "{check}").unwrap();
        } else {
            // The members of the target's own table come first. It suffices that each was read from the right place.
            let place = format!("_Static_assert(offsetof(_Py_DebugOffsets, {name}) == 24 + 8 * {index}, \"{name}\");");
            writeln!(source, "#if {index} < TABLE_MEMBERS\n{place}\n#else\n{check}\n#endif").unwrap();
        }
    }
    let folder = scratch();
    let path = folder.path().join("check.c");
    std::fs::write(&path, source).unwrap();
    succeed(compiler.args(["-std=gnu11", "-w", "-c"]).arg(&path).arg("-o").arg(path.with_extension("o")));
}
