//! `latchrig list`

use super::selection::{Selection, supplier};
use super::{Exit, Output, campaign};
use crate::output::expectations::Expectations;
use crate::search::campaign::{in_parallel, untried};
use crate::trial::Case;
use crate::trial::interpreter::{Interpreter, Supplier, on_machine};
use crate::trial::model::step::{KINDS, Otherwise, Type};
use crate::trial::subject;
use latchrig_base::error::Result;
use latchrig_base::text::table;
use serde_json::{Value, json};
use std::path::PathBuf;
use std::sync::Arc;

#[derive(clap::Args)]
#[command(after_help = "Example: latchrig list --tag duplicate")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Show the interpreters on this machine, or install and show those given with --python
    #[arg(long = "pythons", group = "what", id = "list_pythons")]
    pythons: bool,
    /// Show the steps that a scenario can take
    #[arg(long, group = "what")]
    steps: bool,
    /// Show the cases that `run` would try, and why it would skip any
    #[arg(long, group = "what")]
    cases: bool,
    /// Only the case that has this name as a test
    #[arg(long, requires = "cases", hide = true)]
    test: Option<String>,
    /// With --cases, also show which skips would fail a gate with this file of known failures
    #[arg(long, value_name = "FILE", requires = "cases")]
    expectations: Option<PathBuf>,
}

type Listing = (Value, Vec<Vec<String>>);

pub fn execute(args: &Args, output: Output) -> Result<Exit> {
    let selection = &args.selection;
    let supplier = supplier(args.selection.install, output);
    let (document, rows) = match () {
        () if args.pythons && selection.pythons.is_empty() => pythons(on_machine()?),
        () if args.pythons => pythons(&selection.pythons(&supplier)?),
        () if args.steps => steps(),
        () if args.cases => cases(args, &supplier)?,
        () => scenarios(selection)?,
    };
    output.answer(&document, || table(&rows)).map(|()| Exit::AsExpected)
}

fn scenarios(selection: &Selection) -> Result<Listing> {
    let mut scenarios = Vec::new();
    let mut subjects = Vec::new();
    let mut rows = Vec::new();
    let first_sentence = |text: &str| text.split_inclusive(". ").next().unwrap_or_default().trim().replace('\n', " ");
    for one in selection.scenarios()? {
        rows.push(vec![one.name.to_string(), one.origin.family.clone(), first_sentence(&one.description)]);
        scenarios.push(json!({"name": one.name, "family": one.origin.family, "description": one.description,
            "tags": one.tags, "refs": one.refs, "racy": one.racy.is_some()}));
    }
    let shows_subjects = selection.scenarios.is_empty() && selection.tags.is_empty();
    rows.extend(shows_subjects.then(Vec::new));
    for one in subject::built_in()? {
        rows.extend(
            shows_subjects.then(|| vec![one.name.to_string(), "(subject)".into(), first_sentence(&one.description)]),
        );
        subjects.push(
            json!({"name": one.name, "description": one.description, "python": one.python, "claims": one.claims}),
        );
    }
    Ok((json!({"scenarios": scenarios, "subjects": subjects}), rows))
}

pub fn pythons(found: &[Arc<Interpreter>]) -> Listing {
    let row = |python: &Arc<Interpreter>| vec![python.label.clone(), python.kind(), python.path.display().to_string()];
    (json!({"pythons": found}), found.iter().map(row).collect())
}

fn steps() -> Listing {
    let mut steps = Vec::new();
    let mut rows = Vec::new();
    for kind in KINDS {
        let parameters = kind.parameters.iter().map(|parameter| match (&parameter.takes, &parameter.otherwise) {
            (Type::Choice(among), _) => format!("{}: {}", parameter.name, among.join("|")),
            (_, Otherwise::Is(default)) => format!("{}: {default}", parameter.name),
            (_, Otherwise::Omitted) => format!("{} (optional)", parameter.name),
            (_, Otherwise::Required) => parameter.name.to_owned(),
        });
        let parameters: Vec<_> = parameters.collect();
        rows.push(vec![kind.name.into(), kind.summary.into()]);
        rows.extend((!parameters.is_empty()).then(|| vec![String::new(), format!("{{{}}}", parameters.join(", "))]));
        steps.push(json!({"name": kind.name, "summary": kind.summary, "parameters": parameters}));
    }
    (json!({"steps": steps}), rows)
}

fn test_name(Case { scenario, python, subject }: &Case) -> String {
    format!("{}::{}::{}::{}", scenario.origin.family, scenario.name, python.label, subject.label)
}

fn cases(args: &Args, supplier: &Supplier) -> Result<Listing> {
    let mut cases = args.selection.cases(supplier)?;
    let mut listed = Vec::new();
    let mut rows = Vec::new();
    let expectations = args.expectations.as_deref().map(Expectations::read).transpose()?.unwrap_or_default();
    if args.selection.pythons.is_empty() {
        expectations.check_interpreters(&cases)?;
    }
    cases.retain(|case| args.test.as_ref().is_none_or(|only| *only == test_name(case)));
    for (case, prepared) in
        cases.iter().zip(in_parallel(&cases, campaign::default_jobs(), |case| case.prepare(supplier)))
    {
        let prepared = prepared?;
        let mut result = untried(case, &prepared);
        let skip = prepared.err().map(|lack| lack.with_remedy());
        if skip.is_some() {
            expectations.judge_extent(case, &mut result, supplier);
        }
        let label = if result.expected || args.expectations.is_none() { "skip" } else { "SKIP" };
        let scenario = &case.scenario;
        let python = &case.python.label;
        let subject = &case.subject.label;
        rows.push(vec![
            scenario.name.to_string(),
            python.clone(),
            subject.clone(),
            skip.iter().map(|why| format!("{label}: {why}")).collect(),
        ]);
        listed.push(json!({"scenario": scenario.name, "family": scenario.origin.family, "tags": scenario.tags,
            "python": python, "subject": subject, "arguments": case.arguments(), "test": test_name(case), "skip": skip,
            "fails_gate": result.surprise, "runs_alone": scenario.profile_terms().is_some()}));
    }
    Ok((json!({"cases": listed}), rows))
}
