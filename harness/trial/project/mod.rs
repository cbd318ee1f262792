//! The user's project, as a bundle holds it: the files that a command or a script used, and the packages it imported.

mod collect;
mod environment;
mod files;
mod mentions;
mod root;
mod screening;
mod secret_scan;
mod secrets;
mod stage;
mod stored;
mod usage;
mod watch;

pub use environment::{Environment, Package};
pub use files::{File, is_python};
pub use root::{check_included, root_of};
pub use screening::Screening;
pub use stored::{FOLDER, LeftOut, Project, Record};
pub use usage::{BYTECODE_FOLDER, Usage, source_of};
pub use watch::{Watch, learn_secrets_of_launches};
