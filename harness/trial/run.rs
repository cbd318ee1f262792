//! Starting the subject, and telling how it ended.

use super::session::Session;
use super::{Exchange, Flow, Stop};
use crate::error::{Cause, Context};
use crate::os::{Child, Ending, Finished, Launcher};
use crate::outcome::{Failure, Outcome};
use crate::scenario::source::literal;
use crate::subject::{Blanks, Shape};
use crate::text::complaint;
use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

const MAX_OUTPUT: usize = 64 << 20;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// What the loader prints for a program that cannot start on this machine.
const LOADER_COMPLAINTS: [&str; 2] = ["error while loading shared libraries", "' not found (required by"];

/// A subject that is running.
pub struct Run {
    pub child: Child,
    pub exchange: Exchange,
    /// Where it writes its answer, if not to standard output.
    file: Option<PathBuf>,
}

impl Run {
    /// Ends it, and gives its answer.
    pub fn end(&mut self) -> String {
        self.exchange.finished = self.child.end();
        let Some(path) = &self.file else { return self.exchange.finished.stdout.clone() };
        let mut bytes = Vec::new();
        if path.is_file() {
            let _ = std::fs::File::open(path).and_then(|file| file.take(MAX_OUTPUT as u64 + 1).read_to_end(&mut bytes));
        }
        let answer = String::from_utf8_lossy(&bytes).into_owned();
        self.exchange.finished.overflowed |= bytes.len() > MAX_OUTPUT;
        self.exchange.finished.stdout += &answer;
        answer
    }
}

impl Session<'_> {
    pub fn subject_timeout(&self) -> Duration {
        self.plan.tool.manifest().timeout.map(|period| period.0).or(self.settings.timeout).unwrap_or(DEFAULT_TIMEOUT)
    }

    pub fn start_subject(&mut self, command: &[String], pid: u32, rate: u64) -> Flow<Run> {
        let (tool, folder) = (&self.plan.tool, self.launch.folder());
        let (file, script) = (folder.join("answer"), folder.join("injected.py"));
        let _ = std::fs::remove_file(&file);
        if tool.manifest().output.shape() == Shape::Script {
            let text = format!(
                "open({}, 'w').write(str(__import__('_thread').get_ident()))\n",
                literal(&file.to_string_lossy().into())
            );
            std::fs::write(&script, text).on("write", &script)?;
        }
        let words = tool.words(command, Blanks { pid, rate, file: &file, script: &script })?;
        let unprivileged = self.plan.case.scenario.unprivileged;
        let launcher = Launcher { stdout_limit: Some(MAX_OUTPUT), unprivileged, ..Launcher::default() };
        let child = launcher.spawn(tool.command(&words)).map_err(|error| match error.cause {
            Cause::Unable if error.message.starts_with("cannot start") => self.does_not_start(&error.message).into(),
            _ => Stop::Error(error),
        })?;
        (self.course.touched, self.trial.attaches) = (true, self.trial.attaches + 1);
        let writes_file = command.iter().any(|word| word.contains("{file}") || word.contains("{script}"));
        Ok(Run {
            child,
            exchange: Exchange { pid, command: words, ..Exchange::default() },
            file: writes_file.then_some(file),
        })
    }

    fn does_not_start(&self, cause: &str) -> Failure {
        Failure::new(
            Outcome::Skip,
            self.launch.phase,
            format!("{} does not start here: {cause}", self.plan.tool.manifest().name),
        )
    }

    /// Whether the subject claims success.
    pub fn check_ending(&self, finished: &Finished, success: &[i32]) -> Result<(), Failure> {
        let (launch, said) = (&self.launch, complaint(&finished.stderr).or_else(|| complaint(&finished.stdout)));
        let failure = match finished.ending {
            _ if finished.overflowed => launch.failure(Outcome::Error, "the subject printed more than 64 MiB"),
            None => {
                let waited = humantime::format_duration(self.subject_timeout());
                launch.failure(Outcome::Hang, "the subject did not finish").detail(format!("it was given {waited}"))
            }
            Some(Ending::Status(status)) if success.contains(&status) => return Ok(()),
            Some(ending @ Ending::Signal(_)) => {
                launch.failure(Outcome::Crash, &format!("the subject {ending}")).detail(said.unwrap_or_default())
            }
            Some(ending) => match said {
                Some(line) if LOADER_COMPLAINTS.iter().any(|sign| line.contains(sign)) => self.does_not_start(&line),
                Some(line) => launch.failure(Outcome::Error, &line).detail(format!("the subject {ending}")),
                None => launch.failure(Outcome::Error, &format!("the subject {ending}")),
            },
        };
        Err(failure)
    }

    /// Runs `check` on the target while whatever the subject left behind is still there to do harm.
    pub fn end_after(&mut self, run: &mut Run, check: impl FnOnce(&mut Self) -> Flow<()>) -> Flow<String> {
        let health = check(self);
        let answer = run.end();
        health.inspect_err(|_| self.trial.evidence.exchange = Some(run.exchange.clone())).map(|()| answer)
    }
}
