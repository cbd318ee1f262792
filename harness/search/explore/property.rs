//! What a condition does to a target, as far as that decides what it can be combined with.
//!
//! A typed step declares its needs and effects. Code declares nothing, so it is known by the words in it.

use crate::trial::interpreter::{Build, Trait};
use crate::trial::model::step::RelaunchMethod;
use crate::trial::model::{Effect, Need, Step};
use crate::trial::scenario::Scenario;
use Property::*;
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Property {
    ChoosesBuild,
    SharedRuntime,
    NeedsStaticRuntime,
    /// The build has only a part of the standard library, and cannot start itself again.
    BareBuild,
    NeedsOrdinaryBuild,
    /// A host program loads the runtime by its path, so a private copy would be a second runtime.
    HostedRuntime,
    /// The runtime's file may have no path.
    RunsFromMemory,
    OpensRuntimeFile,
    /// Without capabilities, that may be refused.
    EntersNamespace,
    /// It has a user namespace, in which there is no other user to become.
    HasOneUser,
    ChangesUser,
    EnablesJit,
    /// The interpreter writes each function's name to a file that is named after the process.
    WritesPerfMap,
    HasUndecodableText,
    Relaunches,
    /// It relaunches the target in a way that no other relaunch can follow.
    RelaunchesLast,
    CopiesInterpreter,
    DamagesInterpreter,
    StartsThreads,
    /// It starts threads without the rig, which must then find them through `sys._current_frames`.
    StartsForeignThreads,
    /// It makes `sys._current_frames` unsafe to use.
    HidesForeignThreads,
    StartsMovingThreads,
    StartsProcesses,
    StartsInterpreter,
    StartsSampler,
    /// It has a checkpoint at which a sampler may not be attached.
    AttachesAlone,
    SendsSignals,
    IsTraced,
    DropsCapabilities,
    NeedsRoot,
    /// Afterwards the target may be unable to import a module or to use its folder.
    LosesFiles,
    EndsMainThread,
    /// It parks the target at a stack of its own, in which another such stack can be nested.
    IsShape,
    NeedsMainThread,
    /// It parks the target on its way out, so no other shape can be outside it.
    ExitsProcess,
    /// The runtime is finalizing, and has dropped the other threads.
    Finalizes,
    RunsEventLoop,
    RunsInTraceFunction,
    RunsInCollector,
}

const OF_WORDS: &[(&str, &[Property])] = &[
    ("rig.thread(", &[StartsThreads]),
    ("threading.Thread(", &[StartsThreads, StartsForeignThreads]),
    ("start_new_thread(", &[StartsThreads, StartsForeignThreads]),
    ("pthread_create(", &[StartsThreads]),
    ("PyThreadState_New(", &[StartsThreads]),
    ("rig.subinterpreter(", &[StartsThreads, StartsInterpreter, HidesForeignThreads]),
    ("rig.second_runtime(", &[StartsThreads, StartsInterpreter, HidesForeignThreads]),
    ("_interpreters", &[StartsInterpreter]),
    ("rig.exit_main_thread(", &[StartsThreads, EndsMainThread, HidesForeignThreads]),
    ("os.fork(", &[StartsProcesses]),
    ("subprocess", &[StartsProcesses]),
    ("multiprocessing", &[StartsProcesses]),
    ("rig.await_workers(", &[StartsProcesses]),
    ("rig.enter_namespace(", &[EntersNamespace]),
    ("activate_stack_trampoline(", &[WritesPerfMap]),
    ("\\udc", &[HasUndecodableText]),
    ("PTRACE_", &[IsTraced]),
    ("os.setuid(", &[LosesFiles, ChangesUser]),
    ("os.chroot(", &[LosesFiles]),
    ("os.chdir(", &[LosesFiles]),
    ("rig.mount_empty(", &[LosesFiles]),
    ("signal.signal(", &[NeedsMainThread]),
    ("sys.exit(", &[NeedsMainThread, ExitsProcess]),
    ("is_finalizing(", &[Finalizes]),
    ("asyncio.run(", &[RunsEventLoop]),
    ("sys.settrace(", &[RunsInTraceFunction]),
    ("sys.setprofile(", &[RunsInTraceFunction]),
    ("sys.monitoring", &[RunsInTraceFunction]),
    ("gc.collect(", &[RunsInCollector]),
    ("import ", &[NeedsOrdinaryBuild]),
];

/// Two conditions cannot be combined if one has the first property of a row, and the other any of the rest.
const CONFLICTS: &[(Property, &[Property])] = &[
    (ChoosesBuild, &[ChoosesBuild]),
    (SharedRuntime, &[NeedsStaticRuntime]),
    (BareBuild, &[NeedsOrdinaryBuild]),
    (HostedRuntime, &[CopiesInterpreter, RunsFromMemory]),
    (RunsFromMemory, &[OpensRuntimeFile]),
    (WritesPerfMap, &[HasUndecodableText, StartsProcesses, EntersNamespace, EnablesJit]),
    (HasOneUser, &[ChangesUser]),
    (RelaunchesLast, &[RelaunchesLast]),
    (DamagesInterpreter, &[DamagesInterpreter]),
    (HidesForeignThreads, &[StartsForeignThreads]),
    (StartsMovingThreads, &[StartsMovingThreads]),
    (StartsSampler, &[StartsSampler, AttachesAlone]),
    (IsTraced, &[IsTraced, AttachesAlone, StartsSampler, SendsSignals]),
    (DropsCapabilities, &[NeedsRoot, EntersNamespace]),
    (LosesFiles, &[LosesFiles, StartsSampler, SendsSignals, NeedsMainThread, EndsMainThread]),
    (EndsMainThread, &[EndsMainThread, NeedsMainThread, SendsSignals, IsTraced]),
    (ExitsProcess, &[ExitsProcess, StartsForeignThreads]),
    (Finalizes, &[StartsThreads, StartsProcesses, StartsInterpreter, StartsSampler, IsShape]),
    (RunsEventLoop, &[RunsEventLoop]),
    (RunsInTraceFunction, &[RunsInTraceFunction]),
    (RunsInCollector, &[RunsInCollector]),
];

pub type Properties = BTreeSet<Property>;

pub fn are_in_conflict(one: &Properties, other: &Properties) -> bool {
    let excludes = |first: &Properties, second: &Properties| {
        CONFLICTS.iter().any(|(own, others)| first.contains(own) && others.iter().any(|other| second.contains(other)))
    };
    excludes(one, other) || excludes(other, one)
}

pub fn of_scenario(scenario: &Scenario) -> Properties {
    let requires = &scenario.requires;
    let steps = scenario.steps();
    let mut properties: Properties = steps.iter().flat_map(of_step).collect();
    let has_packages = !requires.packages.is_empty();
    let does_more_than_relaunch = steps.iter().any(|step| !step.has_effect(Effect::ReplacesProcess));
    let is_picky = !(requires.without.is_empty() && requires.traits.is_empty() && scenario.python_args.is_empty());
    let rules = [
        (ChoosesBuild, scenario.build.is_some()),
        (SharedRuntime, matches!(scenario.build, Some(Build::Shared | Build::Embedded | Build::Libffi))),
        (BareBuild, matches!(scenario.build, Some(Build::FullyStatic | Build::Pyinstaller))),
        (HostedRuntime, scenario.build == Some(Build::Embedded)),
        (NeedsStaticRuntime, requires.traits.contains(&Trait::Static)),
        (NeedsOrdinaryBuild, has_packages || is_picky),
        (RelaunchesLast, properties.contains(&Relaunches) && does_more_than_relaunch),
        // A package may do either.
        (StartsThreads, has_packages),
        (StartsForeignThreads, has_packages),
        (EnablesJit, scenario.env.contains_key("PYTHON_JIT")),
        (DropsCapabilities, scenario.unprivileged),
        (NeedsRoot, requires.root),
        (IsShape, steps.last().is_some_and(is_shape)),
    ];
    properties.extend(rules.into_iter().filter_map(|(property, holds)| holds.then_some(property)));
    properties
}

/// Code that waits for workers calls `rig.park()` in them, and not in the main process.
fn is_shape(step: &Step) -> bool {
    matches!(step, Step::Exec { code } if code.contains("rig.park()") && !code.contains("rig.await_workers("))
}

fn of_step(step: &Step) -> Vec<Property> {
    let mut properties: Vec<_> = step.effects().iter().flat_map(|&effect| of_effect(effect)).copied().collect();
    match step {
        Step::Exec { code } => {
            let rows = OF_WORDS.iter().filter(|(word, _)| code.contains(word));
            properties.extend(rows.flat_map(|(_, of_word)| *of_word));
        }
        Step::Import { .. } => properties.push(NeedsOrdinaryBuild),
        Step::Churn { .. } => properties.push(HidesForeignThreads),
        Step::MapPage { of, .. } | Step::MapFile { of, .. } if of == "runtime" || of == "executable" => {
            properties.push(OpensRuntimeFile);
        }
        Step::Relaunch { via: RelaunchMethod::Memfd } => properties.extend([RelaunchesLast, RunsFromMemory]),
        Step::Relaunch { via: RelaunchMethod::Loader | RelaunchMethod::UvRun } => properties.push(RelaunchesLast),
        Step::Relaunch { via: RelaunchMethod::PidNamespace | RelaunchMethod::MountNamespace } => {
            properties.push(EntersNamespace)
        }
        Step::Relaunch { via: RelaunchMethod::UserNamespace } => properties.extend([EntersNamespace, HasOneUser]),
        Step::AttachStopped | Step::AttachAndKill => properties.push(AttachesAlone),
        _ => {}
    }
    if step.has_need(Need::DynamicLoader) || step.has_need(Need::PlainExecutable) {
        properties.push(NeedsOrdinaryBuild);
    }
    properties
}

fn of_effect(effect: Effect) -> &'static [Property] {
    match effect {
        Effect::StartsSampler => &[StartsSampler],
        Effect::MapsMemory | Effect::StartsTasks => &[NeedsOrdinaryBuild],
        Effect::StartsParkedThreads => &[StartsThreads],
        Effect::StartsMovingThreads => &[StartsThreads, StartsMovingThreads],
        Effect::StartsProcesses => &[StartsProcesses, NeedsOrdinaryBuild],
        Effect::SendsSignals => &[SendsSignals],
        Effect::ReplacesProcess => &[Relaunches],
        Effect::CopiesInterpreter => &[CopiesInterpreter, RelaunchesLast],
        Effect::ChangesFiles => &[DamagesInterpreter, NeedsOrdinaryBuild],
        Effect::RunsCode => &[],
    }
}
