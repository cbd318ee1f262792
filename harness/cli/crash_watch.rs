//! `--no-crash-watch`

// An option of the commands that launch the user's program. A doc comment here would become their description.
#[derive(Default, clap::Args)]
pub struct CrashWatch {
    /// Do not trace targets to catch the stack of a crash, so that a tracer of your own can attach
    #[arg(long)]
    no_crash_watch: bool,
}

impl CrashWatch {
    pub fn apply(&self) {
        if self.no_crash_watch {
            latchrig_inspect::os::disable_crash_watch();
        }
    }
}
