//! The one kind of instruction that the reader has to know.

/// Whether an opcode returns from a function. Known from 3.11 to 3.13, where nothing else shows a popped frame.
pub(super) fn is_return(minor: u8, opcode: u8) -> bool {
    matches!((minor, opcode), (11 | 12, 83) | (12, 121) | (13, 36 | 103))
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    /// Prints the minor version, then the opcodes that return.
    const LIST: &str = "import dis, sys\n\
        print(sys.version_info[1], *sorted(n for name, n in dis.opmap.items() if name in ('RETURN_VALUE', 'RETURN_CONST')))";

    #[test]
    fn the_returns_are_those_that_the_interpreter_names() {
        let others = std::env::var("LATCHRIG_TEST_PYTHONS").unwrap_or_default();
        for python in others.split(':').filter(|path| !path.is_empty()).chain(["python3"]) {
            let listed = String::from_utf8(Command::new(python).args(["-c", LIST]).output().unwrap().stdout).unwrap();
            let numbers: Vec<u8> = listed.split_whitespace().filter_map(|number| number.parse().ok()).collect();
            let Some((&minor, named)) = numbers.split_first() else { continue };
            let known: Vec<_> = (0..=u8::MAX).filter(|&opcode| super::is_return(minor, opcode)).collect();
            assert_eq!(known, if (11..=13).contains(&minor) { named } else { &[] }, "3.{minor}");
        }
    }
}
