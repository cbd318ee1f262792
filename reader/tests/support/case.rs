//! Crosses each case with the interpreters that it runs on.

use super::needs::Need;
use super::{Python, role};
use libtest_mimic::{Arguments, Trial};
use std::process::ExitCode;

/// Which interpreters a case runs on.
#[derive(Clone, Copy)]
pub enum On {
    /// Each one that the reader supports.
    Each,
    /// The first of those that meets the needs, because the version makes no difference.
    Any,
    /// Each one older than 3.8.
    Old,
}

pub struct Case {
    pub path: &'static str,
    pub on: On,
    pub needs: &'static [Need],
    pub run: fn(&Python),
}

/// Declares a module's `CASES`, each as `function: On [needs]`.
macro_rules! cases {
    ($($run:ident: $on:ident [$($need:ident),*],)*) => {
        pub const CASES: &[$crate::support::Case] = &[$($crate::support::Case {
            path: concat!(module_path!(), "::", stringify!($run)),
            on: $crate::support::On::$on,
            needs: &[$($crate::support::needs::$need),*],
            run: $run,
        }),*];
    };
}
pub(crate) use cases;

impl Case {
    fn name(&self) -> &str {
        self.path.split_once("::").unwrap().1
    }

    fn trial(&'static self, name: String, python: &'static Python) -> Trial {
        // The name is the only place where every runner shows why a test is ignored.
        let lack = self.lack(python);
        let name = lack.map_or(name.clone(), |lack| format!("{name} (needs {lack})"));
        let own_name = name.clone();
        let run = move || {
            role::remember_test(own_name);
            (self.run)(python);
            Ok(())
        };
        Trial::test(name, run).with_ignored_flag(lack.is_some())
    }

    fn lack(&self, python: &Python) -> Option<&'static str> {
        match (self.on, python.is_supported()) {
            (On::Old, true) => Some("a Python older than 3.8"),
            (On::Each | On::Any, false) => Some("Python 3.8 or later"),
            _ => self.needs.iter().find_map(|need| need(python).err()),
        }
    }
}

pub fn run(modules: &[&'static [Case]]) -> ExitCode {
    let arguments = Arguments::from_args();
    let pythons = &*Python::all().leak();
    // nextest starts a process for each test, and that must not examine every interpreter and tool again.
    let only = arguments.filter.as_deref().filter(|_| arguments.exact);
    let mut trials = Vec::new();
    for case in modules.iter().copied().flatten().filter(|case| only.is_none_or(|only| only.starts_with(case.name()))) {
        let name = |python: &Python| format!("{}[{}]", case.name(), python.label);
        let named = pythons.iter().filter(|python| only.is_none_or(|only| only.starts_with(&name(python))));
        let chosen: Vec<_> = match case.on {
            On::Each => named.filter(|python| python.is_supported()).collect(),
            On::Old => named.filter(|python| !python.is_supported()).collect(),
            On::Any => Vec::new(),
        };
        if chosen.is_empty() {
            let fit = pythons.iter().find(|python| case.lack(python).is_none());
            trials.push(case.trial(case.name().into(), fit.unwrap_or(&pythons[0])));
        }
        trials.extend(chosen.into_iter().map(|python| case.trial(name(python), python)));
    }
    libtest_mimic::run(&arguments, trials).exit_code()
}
