//! Real interpreters for macOS and for Linux arm64, which are laid out here but not run.

mod install;
mod space;

use crate::binaries::runtime_in;
use crate::support::{Python, cases, fixture, scratch, succeed};
use install::Install;
use latchrig_reader::{Reader, Role, survey};
use space::Space;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

cases! {
    each_binary_shows_its_version_and_its_runtime: Any [foreign_pythons],
    the_live_image_is_told_from_a_duplicate_and_stray_pages_in_any_order: Any [foreign_pythons],
    a_mach_o_image_without_exports_is_searched: Any [foreign_pythons],
    a_universal_file_gives_the_image_for_this_processor: Any [foreign_pythons],
    a_mach_o_launcher_leads_to_its_library: Any [foreign_pythons, zig],
    offsets_are_those_of_the_headers: Any [foreign_pythons, zig],
    a_damaged_mach_o_file: Any [foreign_pythons],
}

fn each_binary_shows_its_version_and_its_runtime(_: &Python) {
    for install in Install::all() {
        for path in install.binaries() {
            let found = runtime_in(&path);
            assert_eq!(found.python.map(|version| version.to_string()), Some(install.version.clone()), "{path:?}");
            assert_eq!(found.runtime.unwrap() - found.region.start, install::landmarks(&path).runtime, "{path:?}");
        }
    }
}

#[track_caller]
fn assert_only_live(space: Space, path: &Path) {
    let dump = Reader::new(Arc::new(space)).and_then(|mut reader| reader.dump());
    let dump = dump.unwrap_or_else(|error| panic!("{path:?}: {error}"));
    assert_eq!(dump.runtimes.iter().map(|runtime| Path::new(&runtime.path)).collect::<Vec<_>>(), [path]);
    assert_eq!(dump.threads.iter().map(|thread| thread.ident).collect::<Vec<_>>(), [space::THREAD]);
}

fn the_live_image_is_told_from_a_duplicate_and_stray_pages_in_any_order(_: &Python) {
    for install in Install::all() {
        let binaries = install.binaries();
        let [executable, library] = [&binaries[0], &binaries[binaries.len() - 1]];
        for (live, image) in [executable, library, library].into_iter().enumerate() {
            let mut space = Space::default();
            let starts = [executable, library, library].map(|path| space.load(path));
            space.start_runtime(starts[live], image, &install.version);
            // The page that libffi maps again, and a header right below the image, where it could pass for the start.
            space.remap_page(starts[live], 0x10_0000, 0x4000);
            space.remap_page(starts[live], 0, starts[live] - space::PAGE);

            let mut expected = vec![(0x4000, Role::Fragment), (starts[live] - space::PAGE, Role::Fragment)];
            expected
                .extend(starts.map(|start| (start, if start == starts[live] { Role::Live } else { Role::Dormant })));
            expected.sort_by_key(|&(start, _)| start);
            let roles: Vec<_> = survey(&space).unwrap().iter().map(|found| (found.region.start, found.role)).collect();
            assert_eq!(roles, expected, "{image:?}");
            assert_only_live(space, image);
        }
    }
}

fn a_mach_o_image_without_exports_is_searched(_: &Python) {
    for install in Install::for_macos() {
        let (mut space, executable) = (Space::default(), &install.binaries()[0]);
        let start = space.load(executable);
        space.start_runtime(start, executable, &install.version);
        space.unmap_last_segment();
        assert_only_live(space, executable);
    }
}

/// What `lipo -create` makes of `slices`, or with `wide` what `lipo -fat64` does.
fn universal(slices: &[Vec<u8>], wide: bool) -> Vec<u8> {
    let mut table = [0xcafe_babe + u32::from(wide), slices.len() as u32].map(u32::to_be_bytes).concat();
    let mut file = vec![0; space::PAGE as usize];
    for slice in slices {
        table.extend(slice[4..12].chunks(4).flat_map(|processor| processor.iter().rev()));
        for number in [file.len() as u64, slice.len() as u64] {
            table.extend(&number.to_be_bytes()[if wide { 0 } else { 4 }..]);
        }
        table.extend(space::PAGE.ilog2().to_be_bytes().into_iter().chain(vec![0; if wide { 4 } else { 0 }]));
        file.extend(slice);
        file.resize(file.len().next_multiple_of(space::PAGE as usize), 0);
    }
    file[..table.len()].copy_from_slice(&table);
    file
}

fn a_universal_file_gives_the_image_for_this_processor(_: &Python) {
    let library = |ours: bool| {
        let is_wanted = |install: &Install| install.target.starts_with(std::env::consts::ARCH) == ours;
        Install::for_macos().filter(is_wanted).last().unwrap().binaries().pop().unwrap()
    };
    let (ours, other, folder) = (library(true), library(false), scratch());
    let path = folder.path().join("Python");
    assert_ne!(install::landmarks(&ours).runtime, install::landmarks(&other).runtime);
    for (slices, wide, chosen) in
        [(vec![&ours, &other], false, &ours), (vec![&other, &ours], true, &ours), (vec![&other], false, &other)]
    {
        let slices: Vec<_> = slices.iter().map(|path| std::fs::read(path).unwrap()).collect();
        std::fs::write(&path, universal(&slices, wide)).unwrap();
        let (found, thin) = (runtime_in(&path), runtime_in(chosen));
        assert_eq!((found.runtime, found.python, found.offsets), (thin.runtime, thin.python, thin.offsets));
    }
}

fn compiler(install: &Install) -> Command {
    let mut command = Command::new("zig");
    // Left to itself, zig first spends a minute building support libraries that nothing here needs.
    command
        .args(["cc", "-fno-sanitize=undefined", "-rtlib=none", "-target", install.target, "-I"])
        .arg(install.include());
    command
}

fn a_mach_o_launcher_leads_to_its_library(_: &Python) {
    let (install, folder) = (Install::for_macos().last().unwrap(), scratch());
    let (launcher, library) = (folder.path().join("launcher"), install.binaries().pop().unwrap());
    std::os::unix::fs::symlink(library.parent().unwrap(), folder.path().join("lib")).unwrap();
    let mut compiler = compiler(&install);
    succeed(compiler.arg(fixture("host.c")).arg(&library).args(["-Wl,-rpath,@loader_path/lib", "-o"]).arg(&launcher));
    assert_eq!(Path::new(&runtime_in(&launcher).region.path), library);
}

fn offsets_are_those_of_the_headers(_: &Python) {
    for install in Install::all() {
        crate::headers::check(compiler(&install), install.minor, &runtime_in(&install.binaries()[0]).offsets);
    }
}

fn a_damaged_mach_o_file(_: &Python) {
    crate::corruption::damage_binary(&Install::for_macos().last().unwrap().binaries()[0]);
}
