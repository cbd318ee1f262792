//! Native stacks, from eu-stack or else gdb. Neither is asked for arguments or variables, which may hold secrets.

use crate::os::Launcher;
use crate::text::complaint;
use std::process::Command;
use std::time::Instant;

const MAX_OUTPUT: usize = 1 << 20;

/// The stacks of every thread, or why there are none.
pub fn stacks(pid: u32, deadline: Instant) -> String {
    let pid = pid.to_string();
    // Without `--readnever`, gdb can take most of a minute over a large program's debug information.
    let gdb =
        ["--batch", "--nx", "--readnever", "-iex", "set auto-load off", "-ex", "thread apply all bt 64", "-p", &pid];
    let tools: [(_, &[_]); 2] = [("eu-stack", &["--module", "-n", "64", "-p", &pid]), ("gdb", &gdb)];
    let mut excuse = "neither eu-stack nor gdb is on the PATH; on Debian, `sudo apt install elfutils`".to_owned();
    for (program, arguments) in tools.into_iter().filter(|(program, _)| which::which(program).is_ok()) {
        let Some(left) = deadline.checked_duration_since(Instant::now()) else {
            return "(no native stacks: time ran out)\n".into();
        };
        let mut command = Command::new(program);
        // It names a server to download symbols from.
        command.args(arguments).env_remove("DEBUGINFOD_URLS");
        match (Launcher { stdout_limit: Some(MAX_OUTPUT), ..Launcher::default() }).run(command, left) {
            Ok(finished) if finished.stdout.contains("\n#0") => return finished.stdout,
            Ok(finished) => excuse = complaint(&finished.stderr).unwrap_or(format!("{program} gave none")),
            Err(error) => excuse = error.message,
        }
    }
    format!("(no native stacks: {excuse})\n")
}

/// One thread's lines of what `stacks` gave, leaf first.
pub fn frames_of(stacks: &str, tid: u32) -> impl Iterator<Item = &str> {
    let headings = [format!("TID {tid}:"), format!("(LWP {tid})"), format!("(process {tid} ")];
    let lines = stacks.lines().skip_while(move |line| {
        !(line.starts_with('T') && headings.iter().any(|heading| line.contains(heading.as_str())))
    });
    lines.skip(1).take_while(|line| line.starts_with('#'))
}
