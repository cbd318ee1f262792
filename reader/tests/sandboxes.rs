//! Each way of reading memory works alone, and namespaces confuse neither side.

use crate::support::needs::UNSHARE;
use crate::support::{Launch, Python, Truth, cases, fixture, refusal, role, scratch, succeed};
use latchrig_reader::Reader;
use latchrig_reader::target::{Process, Target};
use std::process::Command;

cases! {
    memory_is_read_without_process_vm_readv: Any [linux, cc],
    memory_is_read_without_its_proc_file: Any [linux, namespaces],
    ids_are_those_of_the_readers_namespace: Each [linux, namespaces],
    gcore_from_outside_a_namespace_keeps_the_ids: Any [linux, x86_64, namespaces, gdb],
    the_proc_of_another_namespace_is_not_believed: Any [linux, namespaces],
}

/// Reads a target with and without pausing, then after an exec, then after its exit.
fn follow_to_the_end(target: Launch) {
    let truth = target.truth();
    let mut readers = [target.reader(), target.reader().pausing(true)];
    readers.iter_mut().for_each(|reader| truth.check(&reader.dump().unwrap()));
    let truth = target.perform("exec_from_thread=1");
    readers.iter_mut().for_each(|reader| truth.check(&reader.dump().unwrap()));
    drop(target);
    readers.iter_mut().for_each(|reader| assert_eq!(refusal(reader.dump()).kind(), "exited"));
}

fn memory_is_read_without_process_vm_readv(python: &Python) {
    let folder = scratch();
    let wrapper = folder.path().join("wrapper");
    succeed(Command::new("cc").arg(fixture("without_vm_readv.c")).arg("-o").arg(&wrapper));
    role::confined(&[wrapper], || follow_to_the_end(python.launch(&["threads"])));
}

fn memory_is_read_without_its_proc_file(python: &Python) {
    role::confined(&UNSHARE, || {
        let (folder, target) = (scratch(), python.launch(&["threads"]));
        // Not even root can open a socket.
        std::env::set_current_dir(&folder).unwrap();
        std::os::unix::net::UnixListener::bind("socket").unwrap();
        let memory = format!("/proc/{0}/task/{0}/mem", target.pid());
        succeed(Command::new("mount").args(["--bind", "socket", &memory]));
        assert!(std::fs::File::open(memory).is_err());
        follow_to_the_end(target);
    });
}

/// The truth has the ids that are seen from outside.
fn launch_in_namespace(python: &Python) -> (Launch, Truth) {
    let wrapper = Launch::new(&mut python.command_through(&UNSHARE, &["allow_tracing", "threads"]));
    let mut truth = wrapper.truth();
    assert_eq!(truth.pid, 1);
    let [pid] = Process::descendants(wrapper.pid())[..] else { panic!("expected one child") };
    let tids: Vec<_> = Process::open(pid).unwrap().threads().unwrap();
    truth.pid = pid;
    for thread in &mut truth.threads {
        let outer = tids.iter().find(|outer| Some(outer.inner_tid) == thread.tid).unwrap().tid;
        assert!(std::fs::exists(format!("/proc/{pid}/task/{outer}")).unwrap());
        thread.tid = Some(outer);
    }
    (wrapper, truth)
}

fn ids_are_those_of_the_readers_namespace(python: &Python) {
    let (_wrapper, truth) = launch_in_namespace(python);
    truth.check(&Reader::attach(truth.pid).unwrap().pausing(true).dump().unwrap());
}

fn gcore_from_outside_a_namespace_keeps_the_ids(python: &Python) {
    let (_wrapper, truth) = launch_in_namespace(python);
    truth.check(&crate::stored::dump_by_gcore(truth.pid));
}

/// There a number means one process to `/proc` and another to a system call.
fn the_proc_of_another_namespace_is_not_believed(python: &Python) {
    let nested = [&UNSHARE[..], &["unshare", "--pid", "--fork"]].concat();
    role::confined(&nested, || {
        let target = python.launch(&[]);
        target.truth();
        let error = refusal(Reader::attach(target.pid()));
        assert!(error.to_string().contains("another PID namespace"), "{error}");
    });
}
