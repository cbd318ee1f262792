//! A launch in which the tool attaches: at a checkpoint, or again and again to a running script or command.

use super::assertion::{Assertion, and_says};
use super::launch::{Launch, SLACK, announcement, patience};
use super::process::Start;
use super::python;
use super::situation::{Situation, Unassertable};
use super::steps::{self, End};
use super::target::{Checkpoints, Target};
use super::tool::{Field, Tool};
use crate::model::{Claim, Step};
use crate::os::{OS, Os};
use crate::recording::{Attach, Knowledge, Manner};
use askama::Template;
use std::time::Duration;

/// The seconds that a sampler gets to attach, since a script does not look for its `ready` line.
const SAMPLER_START: f64 = 2.0;
#[derive(Template)]
#[template(path = "check.j2", escape = "none")]
struct Check<'a> {
    assertion: &'a Assertion,
    tool: &'a Start,
    success: &'a [i32],
    seconds: u64,
    is_stopped: bool,
    is_killed: bool,
    is_debugged: bool,
    /// Whether the tool is run to its end, with its output in `tool.stdout`.
    is_piped: bool,
    starts_tool: bool,
    start_tool: &'a str,
    dwell: Option<f64>,
    /// An expression for the variable `output`, if the script needs one.
    output: Option<String>,
    /// The name of what holds the tool's answer.
    text: &'a str,
    reported: String,
    /// Statements that skip a process which was ending.
    excuse: Option<&'static str>,
    failure: String,
}

impl Check<'_> {
    /// An expression for the status files of all the target's threads.
    const THREAD_STATES: &'static str =
        r#""".join(path.read_text() for path in pathlib.Path(f"/proc/{pid}/task").glob("*/status"))"#;

    /// The condition under which the recorded failure shows.
    fn shows(&self) -> String {
        let if_succeeded = |condition: &str| format!("tool.returncode in {} and {condition}", self.good_statuses());
        let search = |lacks: bool, pattern: &str, text: &str| {
            format!("{}re.search({}, {text})", if lacks { "not " } else { "" }, python::pattern(pattern))
        };
        match self.assertion {
            Assertion::ToolEnds { status, phrases } => {
                and_says(format!("tool.returncode == {status}"), self.text, phrases)
            }
            Assertion::ToolHangs => "tool.returncode is None".into(),
            Assertion::Frames { shows, .. } => if_succeeded(shows),
            Assertion::Output { lacks, pattern } => if_succeeded(&search(*lacks, pattern, self.text)),
            Assertion::ScriptDoesNotRun => if_succeeded("not os.path.exists(f\"{folder}/ran-{pid}\")"),
            Assertion::ThreadState { lacks, pattern } => search(*lacks, pattern, "states"),
            Assertion::Changed { .. } => "state() != before".into(),
            Assertion::TargetEnds { status } => format!("target.poll() == {status}"),
            Assertion::Complaint { phrases } => and_says("health != \"health []\\n\"".into(), "health", phrases),
        }
    }

    /// The statuses that are no failure. A sampler may pass on the SIGINT that ends it, and a killed tool has no say.
    fn good_statuses(&self) -> String {
        let signals = [(self.dwell.is_some(), "-signal.SIGINT"), (self.is_killed, "-signal.SIGKILL")];
        let signals = signals.into_iter().filter(|(applies, _)| *applies).map(|(_, name)| name.to_owned());
        python::list(self.success.iter().map(i32::to_string).chain(signals))
    }

    fn fails_otherwise(&self) -> String {
        let also = match self.assertion {
            // A debugger's own threads never stand still, so their frames always differ a little.
            Assertion::Frames { .. } if self.is_debugged => None,
            Assertion::Frames { fails_otherwise, .. } => *fails_otherwise,
            Assertion::Complaint { .. } => Some("\"[]\" not in health"),
            Assertion::TargetEnds { .. } => Some("target.poll() is not None"),
            _ => None,
        };
        let also = also.map(|condition| format!(" or {condition}")).unwrap_or_default();
        format!("tool.returncode not in {}{also}", self.good_statuses())
    }
}

#[derive(Template)]
#[template(path = "attach.j2", escape = "none")]
struct AtCheckpoint<'a> {
    start: &'a Start,
    attach: String,
    fields: Vec<&'static str>,
    attaches: usize,
    seconds: u64,
    /// The statements that start a sampler before the last checkpoint.
    early_sampler: Option<String>,
    is_sampled: bool,
    is_linux: bool,
    is_debugged: bool,
    /// An expression for the lines that the target writes.
    lines: &'static str,
    /// Whether the script waits for the target, after which its process group may be gone.
    is_reaped: bool,
    has_folder: bool,
    has_workers: bool,
}

#[derive(Template)]
#[template(path = "follow.j2", escape = "none")]
struct Following<'a> {
    start: &'a Start,
    attach: String,
    seconds: u64,
    is_linux: bool,
}

pub fn launch(situation: Situation<'_>) -> Result<Launch<'_>, Unassertable> {
    let attach = situation.attaches().pop().ok_or("It showed after the attach that caused it.")?;
    let assertion = Assertion::choose(situation, attach)?;
    match attach.knowledge {
        Knowledge::Checkpoint => at_checkpoint(situation, attach, &assertion),
        Knowledge::Script { .. } | Knowledge::Command => following(situation, attach, &assertion),
    }
}

fn tool_for<'a>(situation: Situation<'a>, attach: &Attach) -> Tool<'a> {
    const RATE_WHILE_KILLED: u64 = 1000;
    let manifest = situation.plan.tool.manifest();
    let follows_subprocesses = situation.scenario().checks.contains(&Claim::Subprocesses);
    match (&attach.manner, &manifest.sample) {
        (Manner::Sampler(sampling), Some(sample)) if follows_subprocesses => {
            Tool::new(situation, &sample.subprocesses, sampling.rate, "str(target.pid)")
        }
        (Manner::Sampler(sampling), Some(sample)) => Tool::new(situation, &sample.command, sampling.rate, "pid"),
        (Manner::Killed { .. }, Some(sample)) => Tool::new(situation, &sample.command, RATE_WHILE_KILLED, "pid"),
        _ => Tool::new(situation, manifest.command_checking(&situation.scenario().checks), 1, "pid"),
    }
}

/// The seconds that a sampler gets at each checkpoint.
fn dwell(situation: Situation, attach: &Attach) -> Option<f64> {
    let (rate, samples) = attach.sampling().and(situation.scenario().sampling())?;
    Some((1.0 + samples as f64 / rate as f64).ceil())
}

/// The statements that start a tool which the script must be able to signal, or whose children may outlive it.
fn start_in_background(tool: &Tool, dwell: Option<f64>) -> String {
    let Start { command, options, .. } = &tool.start;
    let wait = dwell.map(|dwell| format!("\ntime.sleep({})", SAMPLER_START + dwell)).unwrap_or_default();
    // A shell's `&` leaves SIGINT ignored, and a sampler is stopped with it.
    let heed_sigint = if dwell.is_some() { "signal.signal(signal.SIGINT, signal.default_int_handler)\n" } else { "" };
    format!(
        "{heed_sigint}log = cleanup.enter_context(tempfile.TemporaryFile(\"a+\", errors=\"replace\"))\n\
         tool = Popen({command}, stdout=log, stderr=STDOUT, start_new_session=True{options})\n\
         cleanup.callback(end, tool){wait}"
    )
}

fn check(
    situation: Situation,
    attach: &Attach,
    assertion: &Assertion,
    tool: &Tool,
    starts_tool: bool,
) -> Result<String, Unassertable> {
    let run = attach.run.as_ref().ok_or("The tool's run was not recorded.")?;
    let dwell = dwell(situation, attach);
    let is_piped = assertion.reads_output() && matches!(attach.manner, Manner::Once);
    let printed = if is_piped { "tool.stdout" } else { "log.seek(0) or log.read()" };
    let reads_file = tool.writes_file() && !matches!(assertion, Assertion::ToolEnds { .. });
    let mut output =
        if reads_file { "pathlib.Path(answer).read_text(\"utf-8\", \"replace\")" } else { printed }.to_owned();
    if let Some(conversion) = tool.conversion(attach.sampling().is_some()).filter(|_| reads_file) {
        output = conversion;
    }
    let exchange = situation.trial.evidence.exchange.as_ref();
    if exchange.is_some_and(|exchange| {
        [&exchange.finished.stdout, &exchange.finished.stderr].iter().any(|text| text.contains('\x1b'))
    }) {
        output = format!(r#"re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", {output})"#);
    }
    let output = Some(output).filter(|output| assertion.reads_output() && output != "tool.stdout");
    let text = if output.is_some() { "output" } else { "tool.stdout" };
    let step = situation.failing_step();
    let without_setup = Start { command: tool.start.command.clone(), ..Start::default() };
    let check = Check {
        assertion,
        tool: if starts_tool { &tool.start } else { &without_setup },
        success: &run.success,
        seconds: run.timeout.as_secs().max(SLACK),
        is_stopped: step == Some(&Step::AttachStopped),
        is_killed: matches!(attach.manner, Manner::Killed { .. }),
        is_debugged: situation.scenario().debugger.is_some(),
        is_piped,
        starts_tool,
        start_tool: &start_in_background(tool, dwell),
        dwell,
        output,
        text,
        reported: match assertion {
            Assertion::Frames { field, .. } => tool.values_of(*field, text)?,
            _ => String::new(),
        },
        excuse: (!matches!(attach.knowledge, Knowledge::Checkpoint))
            .then_some("time.sleep(0.25)\nif pid not in pythons():\n    continue"),
        failure: announcement(situation),
    };
    if OS != Os::Linux && (check.is_stopped || check.is_killed) {
        return Err("A short script can tell that the target is stopped only from Linux's /proc.".into());
    }
    Ok(check.render()?)
}

fn at_checkpoint<'a>(
    situation: Situation<'a>,
    attach: &Attach,
    assertion: &Assertion,
) -> Result<Launch<'a>, Unassertable> {
    let manifest = situation.plan.tool.manifest();
    let steps = steps::leading_to_failure(situation)?;
    let tool = tool_for(situation, attach);
    let dwell = dwell(situation, attach);
    let mut checkpoints = Checkpoints {
        frame_field: match assertion {
            Assertion::Frames { field, .. } => field.of_true_frame().into(),
            _ => String::new(),
        },
        compares_lines: matches!(assertion, Assertion::Frames { field: Field::Line, .. }),
        reports_health: matches!(assertion, Assertion::Complaint { .. }),
        is_injected: manifest.runs_code_in_the_target(),
        names_its_frame: matches!(assertion, Assertion::Output { .. }),
        needs_folder: tool.needs_folder(),
        dwell,
        ..Checkpoints::default()
    };
    let mut target = Target::of_steps(situation, &steps, End::Checkpoint, &mut checkpoints)?;
    target.set_environment(situation);
    let is_sampled_early = dwell.is_some() && !matches!(steps.last(), Some(Step::KeepAttached { .. }));
    let attaches = situation.attaches();
    let same_process =
        |other: &&&Attach| other.windows.first().map(|one| one.pid) == attach.windows.first().map(|one| one.pid);
    let recorded_attaches = attaches.iter().filter(same_process).count();
    let tool_seconds = attach.run.as_ref().map_or(0, |run| run.timeout.as_secs());
    let attaches = match attach.manner {
        Manner::Once => recorded_attaches,
        // Whether the tool holds the target at the moment that it dies is a matter of luck.
        Manner::Killed { .. } => recorded_attaches.max(4),
        Manner::Sampler(_) => 1,
    };
    let body = AtCheckpoint {
        start: &target.start,
        attach: check(situation, attach, assertion, &tool, !is_sampled_early)?,
        fields: checkpoints.fields(),
        attaches,
        seconds: patience(situation, Duration::from_secs(60)) + tool_seconds,
        early_sampler: is_sampled_early.then(|| tool.start.setup.clone() + &start_in_background(&tool, dwell)),
        is_sampled: dwell.is_some(),
        is_linux: OS == Os::Linux,
        is_debugged: situation.scenario().debugger.is_some(),
        lines: if situation.scenario().debugger.is_some() { "ends[1]" } else { "target.stdout" },
        is_reaped: !assertion.reads_output(),
        has_folder: target.has_folder,
        has_workers: checkpoints.has_workers,
    };
    Ok(Launch { body: body.render()?, target, tool: Some(tool) })
}

fn following<'a>(situation: Situation<'a>, attach: &Attach, assertion: &Assertion) -> Result<Launch<'a>, Unassertable> {
    if matches!(assertion, Assertion::TargetEnds { .. } | Assertion::Changed { .. }) {
        return Err("A running program may do the same by itself, which only a control can rule out.".into());
    }
    let tool = tool_for(situation, attach);
    let mut target = Target::of_project(situation)?;
    target.set_environment(situation);
    let body = Following {
        start: &target.start,
        attach: check(situation, attach, assertion, &tool, true)?,
        seconds: patience(situation, Duration::from_secs(SLACK)),
        is_linux: OS == Os::Linux,
    };
    Ok(Launch { body: body.render()?, target, tool: Some(tool) })
}
