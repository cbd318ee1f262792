//! The filters and output formats of `sample`.

use crate::support::needs::Need::Linux;
use crate::support::{Running, Sandbox, tests};
use std::io::Read;

tests! {
    filters_leave_out_the_threads_that_wait [Linux],
    a_file_name_that_suggests_a_format_gets_a_hint [],
    a_format_that_cannot_share_standard_output_is_refused [],
    names_stay_text_in_a_flame_graph [],
    a_speedscope_profile_has_each_thread_apart [],
    a_pprof_profile_is_gzipped_and_names_its_functions [],
}

const WITH_A_BUSY_THREAD: &str = "import threading
def spin():
    while True: pass
threading.Thread(target=spin, name='busy; one', daemon=True).start()
wait()";

const ODD_NAME: &str = "</text><script>alert(1)</script>&]]>";

fn with_an_odd_name(sandbox: &Sandbox) -> Running {
    let rename = format!("odd.__code__ = odd.__code__.replace(co_name='{ODD_NAME}\\x01\\uffff')");
    sandbox.waiting(&format!("def odd(): wait()\n{rename}\nodd()"))
}

fn filters_leave_out_the_threads_that_wait() {
    let sandbox = Sandbox::new();
    let target = sandbox.waiting(WITH_A_BUSY_THREAD);
    let sample = |options: &[&str]| {
        let command = ["sample", &target.pid(), "--threads", "--rate", "1000", "--duration", "200ms"];
        sandbox.run(&[&command, options].concat()).exits(0).stdout
    };
    let samples_of = |stacks: &str, start: &str| -> u64 {
        let own = stacks.lines().filter(|line| line.contains(start));
        own.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    };
    let (main, busy) = (format!("thread {}: MainThread;<module>", target.pid()), ": busy\\u{3b} one;_bootstrap");
    let all = sample(&[]);
    assert!(samples_of(&all, &main) > 0 && samples_of(&all, &main) == samples_of(&all, busy), "{all}");
    for filter in ["--gil", "--active"] {
        let some = sample(&[filter]);
        assert!(samples_of(&some, &main) < samples_of(&some, busy), "{filter}: {some}");
    }
}

fn a_file_name_that_suggests_a_format_gets_a_hint() {
    let sandbox = Sandbox::new();
    let target = sandbox.waiting("wait()");
    let command = ["sample", &target.pid(), "--duration", "1ms", "-o", "flame.svg"];
    sandbox.run(&command).exits(0).says("add `--format flamegraph`");
    assert!(sandbox.read("flame.svg").starts_with("<module> ("));
    let ran = sandbox.run(&[&command[..], &["--format", "collapsed"]].concat()).exits(0);
    assert!(!ran.stderr.contains("hint"), "{ran:?}");
}

fn a_format_that_cannot_share_standard_output_is_refused() {
    Sandbox::new().run(&["sample", "1", "--json", "--format", "speedscope"]).exits(2).says("add `--output FILE`");
}

fn names_stay_text_in_a_flame_graph() {
    const LIST_TITLES: &str = "import sys, xml.dom.minidom as dom
graph = dom.parse(sys.argv[1])
print(ascii([title.firstChild.data for title in graph.getElementsByTagName('title')]), len(graph.getElementsByTagName('script')))";
    let sandbox = Sandbox::new();
    let target = with_an_odd_name(&sandbox);
    sandbox.run(&["sample", &target.pid(), "--duration", "1ms", "--format", "flamegraph", "-o", "f.svg"]).exits(0);
    let listed = sandbox.command(crate::support::python(), &["-c", LIST_TITLES, "f.svg"]).output().unwrap();
    let listed = String::from_utf8(listed.stdout).unwrap();
    assert!(listed.contains(&format!("'{ODD_NAME}")) && listed.ends_with("100.0%'] 1\n"), "{listed}");
}

fn a_speedscope_profile_has_each_thread_apart() {
    let sandbox = Sandbox::new();
    let target = sandbox.waiting(WITH_A_BUSY_THREAD);
    let command = ["sample", &target.pid(), "--duration", "50ms", "--threads", "--format", "speedscope"];
    let file = sandbox.run(&command).exits(0).json();
    let profiles = file["profiles"].as_array().unwrap();
    let root_of = |name: &str| {
        let profile = profiles.iter().find(|profile| profile["name"].as_str().unwrap().ends_with(name)).unwrap();
        assert!(profile["unit"] == "seconds" && profile["endValue"].as_f64() >= Some(0.04), "{profile}");
        &file["shared"]["frames"][profile["samples"][0][0].as_u64().unwrap() as usize]["name"]
    };
    assert_eq!([root_of("MainThread"), root_of("busy; one")], ["<module>", "_bootstrap"]);
}

fn a_pprof_profile_is_gzipped_and_names_its_functions() {
    #[derive(prost::Message)]
    struct Strings {
        #[prost(string, repeated, tag = "6")]
        table: Vec<String>,
    }
    let sandbox = Sandbox::new();
    let target = sandbox.waiting("wait()");
    sandbox.run(&["sample", &target.pid(), "--duration", "1ms", "--format", "pprof", "-o", "p.pb.gz"]).exits(0);
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(std::fs::File::open(sandbox.path("p.pb.gz")).unwrap())
        .read_to_end(&mut bytes)
        .unwrap();
    let mut table = <Strings as prost::Message>::decode(&bytes[..]).unwrap().table;
    table.retain(|text| !text.ends_with(".py"));
    assert_eq!(table, ["", "samples", "count", "wall", "nanoseconds", "wait", "<module>"]);
}
