//! `latchrig explain` and `latchrig diff`

use super::selection::supplier;
use super::source::Source;
use super::{Exit, Output};
use crate::trial::evidence::{Hazard, View, hazards, maps_diff, offsets_diff};
use crate::trial::interpreter::{Spec, Trait};
use latchrig_base::error::{Error, Result};
use latchrig_base::text::{count, one_line, table};
use latchrig_reader::{Candidate, Reader};
use serde_json::json;

#[derive(clap::Args)]
#[command(after_help = "Example: latchrig explain 4121")]
pub struct Explain {
    /// A process id, a core file or a snapshot
    #[arg(value_name = "PID|FILE")]
    source: Source,
}

#[derive(clap::Args)]
#[command(after_help = "Example: latchrig diff conda:3.14.4 conda:3.14.5")]
pub struct Diff {
    /// A process id, a file, or an interpreter such as conda:3.14.4
    a: Source,
    /// Likewise
    b: Source,
}

pub fn explain(args: &Explain, output: Output) -> Result<Exit> {
    let target = args.source.open()?;
    let view = View::of(&*target, "")?;
    let dump = Reader::new(target.clone()).and_then(|mut reader| reader.dump()).map_err(Error::from);
    let is_live = matches!(args.source, Source::Process(_));
    let hazards = hazards(&view, dump.as_ref().ok(), is_live);
    let verdict = match &dump {
        Ok(dump) => {
            format!("latchrig reads it: Python {}, {}", dump.python, count(dump.threads.len() as u64, "thread"))
        }
        Err(error) => format!("latchrig cannot read it: {}", error.message.lines().next().unwrap_or_default()),
    };
    let refusal =
        dump.as_ref().err().map(|error| json!({"kind": error.kind, "message": error.message, "help": error.help}));
    let document = json!({"pid": target.pid(), "candidates": view.candidates, "warnings": hazards, "refusal": refusal});
    let warning = |Hazard { warning, scenario }: &Hazard| {
        format!("warning: {warning}\n  to try a tool on this: latchrig run {scenario} --subject TOOL\n")
    };
    output.answer(&document, || {
        let (candidates, warnings): (Vec<_>, String) =
            (view.candidates.iter().flat_map(rows).collect(), hazards.iter().map(warning).collect());
        let heading = format!("Process {} has {}\n", target.pid(), count(view.candidates.len() as u64, "candidate"));
        [heading + &table(&candidates), warnings, one_line(&verdict) + "\n"]
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join("\n")
    })?;
    Ok(Exit::AsExpected)
}

fn rows(candidate: &Candidate) -> Vec<Vec<String>> {
    let version = candidate.python.map(|version| format!(" (Python {version})")).unwrap_or_default();
    let path = if candidate.region.path.is_empty() { "anonymous memory" } else { &candidate.region.path };
    let note = |text: String| vec![String::new(), String::new(), text];
    let mut rows = vec![
        vec![format!("  {:#014x}", candidate.region.start), candidate.role.to_string(), format!("{path}{version}")],
        note(candidate.evidence.clone()),
    ];
    rows.extend(
        candidate
            .runtime
            .zip(candidate.found_there.as_ref())
            .map(|(address, found)| note(format!("at {address:#x} a reader finds {found}"))),
    );
    rows
}

pub fn diff(args: &Diff, output: Output) -> Result<Exit> {
    let a = view(&args.a, output)?;
    let b = view(&args.b, output)?;
    let maps = maps_diff(&a, &b);
    let offsets = offsets_diff(&a, &b);
    let document = json!({"maps": maps, "offsets": offsets, "moved": crate::trial::evidence::moved(&a, &b), "a": a.candidates, "b": b.candidates});
    output.answer(&document, || format!("maps\n{maps}\noffsets\n{offsets}")).map(|()| Exit::AsExpected)
}

fn view(source: &Source, output: Output) -> Result<View> {
    let (label, source) = match source {
        Source::Process(pid) => (format!("process {pid}"), source.clone()),
        Source::File(path) => match path
            .to_str()
            .filter(|text| !path.exists() && !text.contains('/'))
            .and_then(|text| text.parse::<Spec>().ok())
        {
            Some(spec) => {
                let python = spec.resolve(&supplier(false, output))?;
                let library = python.libpython.clone().filter(|_| python.has(Trait::Shared));
                (python.label.clone(), Source::File(library.unwrap_or(python.path.clone())))
            }
            None => (path.display().to_string(), source.clone()),
        },
    };
    Ok(View::of(&*source.open()?, label)?)
}
