//! What a tool prints, through each kind of decoder. The modules are private, so they are compiled again here.
#![no_main]
#![allow(dead_code, unused_imports)]

#[path = "../../../harness/trial/model/claim.rs"]
mod claim;
#[path = "../../../harness/trial/complaint.rs"]
mod complaint;
#[path = "../../../harness/trial/subject/decoder/mod.rs"]
mod decoder;
#[path = "../../../harness/trial/subject/pprof.rs"]
mod pprof;
#[path = "../../../harness/trial/model/stack.rs"]
mod stack;

/// The paths by which those modules name each other.
mod trial {
    pub mod model {
        pub use crate::{claim::*, stack::*};
    }
    pub mod storage {
        pub mod embedded {
            pub(crate) use crate::subject_manifests;
        }
    }
    pub mod subject {
        pub mod pprof {
            pub use crate::pprof::*;
        }
    }
}

use decoder::Decoder;
use latchrig_base::{values, yaml};
use std::sync::LazyLock;
use trial::model::Answer;

/// As much of a manifest as says how its output is read.
#[derive(serde::Deserialize)]
struct Manifest {
    #[serde(default)]
    name: values::Name,
    #[serde(default = "Decoder::collapsed")]
    output: Decoder,
    sample: Option<Box<Manifest>>,
}

fn subject_manifests() -> impl Iterator<Item = yaml::Document> {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/subjects")).unwrap();
    let paths =
        folder.map(|entry| entry.unwrap().path()).filter(|path| path.extension().is_some_and(|end| end == "yaml"));
    paths.map(|path| yaml::Document::read(&path).unwrap())
}

static MANIFESTS: LazyLock<Vec<Manifest>> =
    LazyLock::new(|| subject_manifests().map(|document| document.parse().unwrap()).collect());
/// No built-in manifest uses these.
static PROFILE_FORMATS: LazyLock<[Decoder; 2]> =
    LazyLock::new(|| ["speedscope", "pprof"].map(|name| serde_json::from_value(name.into()).unwrap()));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let output = String::from_utf8_lossy(bytes);
    let manifests = MANIFESTS.iter().flat_map(|manifest| [Some(manifest), manifest.sample.as_deref()]).flatten();
    for decoder in manifests.map(|manifest| &manifest.output).chain(&*PROFILE_FORMATS) {
        if let Answer::Stacks(answer) = decoder.decode(bytes, 100) {
            assert!(answer.stacks.iter().all(|stack| !stack.frames.is_empty()));
        }
    }
    assert!(!complaint::complaint(&output).unwrap_or_default().contains(char::is_control));
});
