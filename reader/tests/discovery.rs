//! Runtimes that no symbol, header or file leads to, and processes with more than one.

use crate::stored::check_snapshot;
use crate::support::{Launch, Python, cases, fixture, scratch, succeed};
use latchrig_reader::{Role, survey};
use std::os::unix::fs::FileExt;
use std::path::Path;

cases! {
    a_wiped_header_hides_nothing: Each [linux],
    code_in_anonymous_memory_hides_nothing: Each [linux],
    a_dormant_copy_does_not_end_the_search: Each [linux, shared_library],
    two_live_runtimes_are_both_read: Each [linux, shared_library],
    a_runtime_that_the_linker_moved_into_its_host_is_found: Each [linux, cc, headers, shared_library],
    a_fully_static_program_without_symbols_or_sections_is_read: Each [linux, cc, headers, static_library],
    a_runtime_behind_much_other_data_is_found: Any [linux, cc, headers, static_library],
}

#[track_caller]
fn check(target: &Launch) {
    let truth = target.truth();
    truth.check(&target.dump());
    check_snapshot(target, &truth);
}

fn a_wiped_header_hides_nothing(python: &Python) {
    check(&python.launch(&["threads", "copy_runtime", "wipe_header"]));
}

fn code_in_anonymous_memory_hides_nothing(python: &Python) {
    check(&python.launch(&["move_code_to_anonymous_memory", "threads"]));
}

fn a_dormant_copy_does_not_end_the_search(python: &Python) {
    let folder = scratch();
    let target = Launch::new(python.command(&["dormant_copy=.", "wipe_header"]).current_dir(&folder));
    check(&target);
    let candidates = survey(&*target.process()).unwrap();
    let copy = candidates.iter().find(|candidate| candidate.region.file_name() == "libsecond.so").unwrap();
    assert_eq!(copy.role, Role::Dormant);
    assert_eq!(copy.python.unwrap().to_string(), python.facts().version);
}

fn two_live_runtimes_are_both_read(python: &Python) {
    let folder = scratch();
    let target = Launch::new(python.command(&["live_copy=."]).current_dir(&folder));
    let (truth, mut dump) = (target.truth(), target.dump());
    assert_eq!(dump.runtimes.len(), 2);
    let second = dump.runtimes.iter().position(|runtime| runtime.path.ends_with("libsecond.so")).unwrap();
    let guests: Vec<_> = dump.threads.extract_if(.., |thread| thread.runtime == second).collect();
    truth.check(&dump);
    let [guest] = &guests[..] else { panic!("expected one thread in the second runtime: {guests:#?}") };
    let frames: Vec<_> = guest.frames.iter().map(ToString::to_string).collect();
    assert_eq!(frames, ["second (<string>:3)", "<module> (<string>:4)"]);
    assert_eq!(guest.tid.map(u64::from), truth.result.as_u64());
}

fn a_runtime_that_the_linker_moved_into_its_host_is_found(python: &Python) {
    let folder = scratch();
    let host = folder.path().join("host");
    python.build_host(&host, &["-DNAME_RUNTIME", "-fno-pic", "-no-pie", "-Wl,--hash-style=sysv"]);
    check(&Launch::new(&mut python.command_as(&host, &["threads"])));
}

fn launch_static(python: &Python, folder: &Path, flags: &[&str]) -> Launch {
    let (host, facts) = (folder.join("host"), python.facts());
    let mut compiler = python.compiler();
    compiler.arg(fixture("host.c")).args(flags).arg(facts.static_library.as_ref().unwrap()).args(&facts.link_flags);
    succeed(compiler.args(["-static", "-s", "-fno-lto", "-o"]).arg(&host));
    let file = std::fs::File::options().write(true).open(&host).unwrap();
    for (section_table_field, len) in [(0x28, 8), (0x3a, 6)] {
        file.write_all_at(&vec![0; len], section_table_field).unwrap();
    }
    drop(file);
    // A process that another test is starting may still have the file open for writing, which would fail an exec.
    let copy = folder.join("program");
    succeed(std::process::Command::new("cp").arg(&host).arg(&copy));
    Launch::new(&mut python.command_as(&copy, &["threads"]))
}

fn a_fully_static_program_without_symbols_or_sections_is_read(python: &Python) {
    check(&launch_static(python, scratch().path(), &[]));
}

fn a_runtime_behind_much_other_data_is_found(python: &Python) {
    check(&launch_static(python, scratch().path(), &["-DBALLAST=100000000"]));
}
