//! An interpreter's file tells its version and offsets without being run.

use crate::support::{Python, cases, refusal, scratch, succeed};
use latchrig_reader::{Candidate, Role, survey, target};
use std::path::Path;
use std::process::Command;

cases! {
    a_binary_has_the_offsets_of_its_process: Each [],
    a_launcher_leads_to_the_library_beside_it: Any [linux, cc, headers, shared_library],
}

#[track_caller]
pub fn runtime_in(path: &Path) -> Candidate {
    let mut candidates = survey(&*target::open(path).unwrap()).unwrap();
    candidates.retain(|candidate| candidate.role == Role::Dormant);
    assert_eq!(candidates.len(), 1, "{candidates:#?}");
    candidates.remove(0)
}

fn a_binary_has_the_offsets_of_its_process(python: &Python) {
    let target = python.launch(&[]);
    target.truth();
    let live = survey(&*target.process()).unwrap().into_iter().find(|candidate| candidate.role == Role::Live).unwrap();
    let stored = runtime_in(&python.facts().executable);
    assert_eq!(stored.python.unwrap().to_string(), python.facts().version);
    assert_eq!((stored.region.path, stored.offsets), (live.region.path, live.offsets));
}

fn a_launcher_leads_to_the_library_beside_it(python: &Python) {
    let (folder, library) = (scratch(), python.facts().shared_library.as_ref().unwrap());
    let root = folder.path().canonicalize().unwrap();
    let (launcher, link) = (root.join("bin/launcher"), root.join("link"));
    let copy = root.join("lib").join(library.file_name().unwrap());
    succeed(Command::new("mkdir").args(["bin", "lib"]).current_dir(&root));
    std::fs::copy(library, &copy).unwrap();
    std::os::unix::fs::symlink(&launcher, &link).unwrap();
    for search in ["--enable-new-dtags,-rpath,/absent:$ORIGIN/../lib", "--disable-new-dtags,-rpath,${ORIGIN}/../lib"] {
        python.build_host(&launcher, &[&format!("-Wl,{search}")]);
        assert_eq!(Path::new(&runtime_in(&link).region.path), copy);
    }
    let mut bytes = std::fs::read(&launcher).unwrap();
    let name = memchr::memmem::find(&bytes, b"libpython3").unwrap();
    bytes[name + "libpython".len()] = b'9';
    std::fs::write(&launcher, bytes).unwrap();
    let error = refusal(target::open(&launcher));
    assert!(error.to_string().contains("needs libpython9"), "{error}");
}
