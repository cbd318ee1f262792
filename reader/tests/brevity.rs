//! A read pauses its target once, however much it asks for. How long that takes is measured in `ci/bench`.

use crate::support::{Launch, Python, cases, fixture};
use latchrig_reader::target::{OsThread, Process, Region, Registers, Span, Target};
use latchrig_reader::{Reader, Result};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

cases! {
    a_limit_is_reported_once_and_causes_no_second_pause: Each [linux],
    native_frames_locals_and_tasks_share_one_pause: Any [linux],
}

struct CountedPauses {
    process: Arc<Process>,
    pauses: AtomicUsize,
}

impl Target for CountedPauses {
    fn pid(&self) -> u32 {
        self.process.pid()
    }

    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<()> {
        self.process.read(address, buffer)
    }

    fn read_spans(&self, spans: &[Span], buffer: &mut [u8]) -> Result<usize> {
        self.process.read_spans(spans, buffer)
    }

    fn regions(&self) -> Result<Vec<Region>> {
        self.process.regions()
    }

    fn threads(&self) -> Result<Vec<OsThread>> {
        self.process.threads()
    }

    fn registers(&self, tid: u32) -> Option<Registers> {
        self.process.registers(tid)
    }

    fn is_still(&self) -> bool {
        false
    }

    fn paused(&self, work: &mut (dyn FnMut() + Send)) -> Result<()> {
        self.pauses.fetch_add(1, SeqCst);
        self.process.paused(work)
    }
}

struct Crowd {
    _launch: Launch,
    target: Arc<CountedPauses>,
    threads: usize,
    tasks: usize,
}

impl Crowd {
    fn new(python: &Python) -> Self {
        let launch = Launch::new(Command::new(&python.facts().executable).arg("-I").arg(fixture("crowd.py")));
        let counts: Vec<usize> = launch.line().split(' ').map(|count| count.parse().unwrap()).collect();
        launch.await_sleep();
        let target = Arc::new(CountedPauses { process: launch.process(), pauses: AtomicUsize::new(0) });
        Self { _launch: launch, target, threads: counts[0], tasks: counts[1] }
    }

    fn reader(&self) -> Reader {
        Reader::new(self.target.clone()).unwrap().pausing(true).with_locals(true)
    }
}

fn a_limit_is_reported_once_and_causes_no_second_pause(python: &Python) {
    let crowd = Crowd::new(python);
    let dump = crowd.reader().dump().unwrap();
    assert_eq!(crowd.target.pauses.load(SeqCst), 1);
    assert_eq!(dump.threads.len(), crowd.threads);
    assert!(matches!(&dump.warnings[..], [only] if only.contains("at most 100000 objects")), "{:?}", dump.warnings);
}

fn native_frames_locals_and_tasks_share_one_pause(python: &Python) {
    let crowd = Crowd::new(python);
    let (dump, tasks) = crowd.reader().dump_native_with_tasks().unwrap();
    assert_eq!(crowd.target.pauses.load(SeqCst), 1);
    assert_eq!((dump.threads.len(), tasks.len()), (crowd.threads, crowd.tasks));
    assert!(dump.threads.iter().all(|thread| thread.unwind_stopped.is_none()));
    assert!(tasks.iter().all(|task| task.running || task.awaits.as_deref() == Some("an event")));
}
