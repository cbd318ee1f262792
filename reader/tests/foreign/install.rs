//! The prefixes that `ci/cross.d/interpreters` installs, and what another parser finds in their files.

use goblin::elf::Elf;
use goblin::mach::MachO;
use std::path::{Path, PathBuf};

pub struct Install {
    prefix: PathBuf,
    /// As zig names it.
    pub target: &'static str,
    pub minor: u8,
    pub version: String,
}

impl Install {
    pub fn all() -> Vec<Self> {
        let folder = std::env::var_os("LATCHRIG_TEST_FOREIGN").unwrap();
        let mut all: Vec<_> =
            std::fs::read_dir(folder).unwrap().map(|entry| Self::at(&entry.unwrap().path())).collect();
        all.sort_by_key(|install| (install.minor, install.target));
        assert!(!all.is_empty(), "LATCHRIG_TEST_FOREIGN names an empty folder");
        all
    }

    /// Oldest first.
    pub fn for_macos() -> impl Iterator<Item = Self> {
        Self::all().into_iter().filter(|install| install.target.ends_with("macos"))
    }

    fn at(prefix: &Path) -> Self {
        let (platform, minor) = prefix.file_name().unwrap().to_str().unwrap().split_once("-3.").unwrap();
        let target = match platform {
            "osx-arm64" => "aarch64-macos",
            "osx-64" => "x86_64-macos",
            "linux-aarch64" => "aarch64-linux-gnu",
            _ => panic!("unknown platform {platform}"),
        };
        let (prefix, minor) = (prefix.canonicalize().unwrap(), minor.parse().unwrap());
        let install = Self { prefix, target, minor, version: String::new() };
        let header = std::fs::read_to_string(install.include().join("patchlevel.h")).unwrap();
        let version = header.split_once("#define PY_VERSION ").unwrap().1.split('"').nth(1).unwrap().into();
        Self { version, ..install }
    }

    pub fn include(&self) -> PathBuf {
        self.prefix.join(format!("include/python3.{}", self.minor))
    }

    /// The executable, then the library if there is one. Each holds a runtime.
    pub fn binaries(&self) -> Vec<PathBuf> {
        let paths = ["bin/python3.?", "lib/libpython3.?.dylib", "lib/libpython3.?.so.1.0"];
        let paths = paths.map(|path| self.prefix.join(path.replace('?', &self.minor.to_string())));
        paths.into_iter().filter(|path| path.exists()).collect()
    }
}

/// Distances from the header of a loaded image.
pub struct Landmarks {
    pub runtime: u64,
    pub bss: u64,
}

/// These come from the table of symbols and the names of sections, neither of which the reader uses.
pub fn landmarks(path: &Path) -> Landmarks {
    let bytes = std::fs::read(path).unwrap();
    if let Ok(elf) = Elf::parse(&bytes) {
        let runtime = elf.syms.iter().find(|symbol| elf.strtab.get_at(symbol.st_name) == Some("_PyRuntime"));
        let bss = elf.section_headers.iter().find(|section| elf.shdr_strtab.get_at(section.sh_name) == Some(".bss"));
        return Landmarks { runtime: runtime.unwrap().st_value, bss: bss.unwrap().sh_addr };
    }
    let image = MachO::parse(&bytes, 0).unwrap();
    let header = image.segments.iter().find(|segment| segment.name().unwrap() == "__TEXT").unwrap().vmaddr;
    let (_, runtime) =
        image.symbols().flatten().find(|(name, entry)| *name == "__PyRuntime" && !entry.is_stab()).unwrap();
    let mut sections = image.segments.sections().flatten().flatten().map(|(section, _)| section);
    let bss = sections.find(|section| section.name().unwrap() == "__bss").unwrap();
    Landmarks { runtime: runtime.n_value - header, bss: bss.addr - header }
}
