//! The tree of processes.

use rustc_hash::FxHashMap;

/// The descendants of `root`, nearest first, from the pid and the parent of every process.
pub(super) fn descendants(root: u32, processes: impl Iterator<Item = (u32, u32)>) -> Vec<u32> {
    let mut children: FxHashMap<u32, Vec<u32>> = FxHashMap::default();
    // The list is not of one instant, so a reused pid can make it show a process as its own ancestor.
    for (pid, parent) in processes.filter(|&(pid, _)| pid != root) {
        children.entry(parent).or_default().push(pid);
    }
    let mut found = children.remove(&root).unwrap_or_default();
    let mut next = 0;
    while let Some(pid) = found.get(next) {
        found.extend(children.remove(pid).unwrap_or_default());
        next += 1;
    }
    found
}

#[cfg(test)]
mod tests {
    #[test]
    fn children_come_before_grandchildren_and_a_loop_ends() {
        let processes = [(5, 3), (3, 2), (4, 2), (9, 1), (2, 5)];
        assert_eq!(super::descendants(2, processes.into_iter()), [3, 4, 5]);
    }
}
