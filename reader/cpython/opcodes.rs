//! The few kinds of instruction that say something about a frame's callee.

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Instruction {
    /// Calls one of its operands.
    Call,
    /// Resumes a generator or coroutine among its operands.
    Resume,
    /// Known from 3.11 to 3.13, where nothing else shows that a frame has been popped.
    Return,
    /// Up to 3.10, a frame stays at this prefix while the next instruction runs.
    Prefix,
    #[default]
    Other,
}

impl Instruction {
    /// The interpreter rewrites an instruction only to another of its kind, or to an instrumented one.
    pub fn of(minor: u8, opcode: u8) -> Self {
        match (minor, opcode) {
            (..=10, 131 | 141 | 142 | 161)
            | (11, 22..=24 | 64..=67 | 72 | 73 | 76..=81 | 113 | 121 | 127 | 141..=143 | 166 | 171)
            | (12, 23 | 24 | 28 | 29 | 34 | 38..=48 | 56 | 142 | 171)
            | (13, 53 | 54 | 57 | 162..=181)
            | (14, 4 | 52 | 55 | 143..=165)
            | (15, 4 | 50 | 53 | 144..=168) => Self::Call,
            (..=10, 72 | 93)
            | (11, 93 | 123)
            | (12, 62..=65 | 93 | 123 | 168)
            | (13, 72 | 104 | 187..=190 | 208)
            | (14, 70 | 106 | 171..=174 | 197)
            | (15, 68 | 105 | 174..=178 | 202..=204) => Self::Resume,
            (11 | 12, 83) | (12, 121) | (13, 36 | 103) => Self::Return,
            (..=10, 144) => Self::Prefix,
            _ => Self::Other,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Instruction;
    use std::process::Command;

    /// Prints the minor version, then each opcode with its name.
    const LIST: &str = "import dis, sys; print(sys.version_info[1])\n\
        for name, number in getattr(dis, '_all_opmap', dis.opmap).items(): number < 256 and print(number, name)";

    fn by_name(minor: u8, name: &str) -> Instruction {
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        match name {
            _ if starts(&["CALL_INTRINSIC", "CALL_FINALLY"]) => Instruction::Other,
            _ if starts(&["CALL", "PRECALL"]) => Instruction::Call,
            _ if starts(&["FOR_ITER", "SEND", "YIELD_FROM"]) => Instruction::Resume,
            "RETURN_VALUE" | "RETURN_CONST" if (11..=13).contains(&minor) => Instruction::Return,
            "EXTENDED_ARG" if minor <= 10 => Instruction::Prefix,
            _ => Instruction::Other,
        }
    }

    #[test]
    fn each_opcode_is_of_the_kind_that_the_interpreter_names() {
        let others = std::env::var("LATCHRIG_TEST_PYTHONS").unwrap_or_default();
        for python in others.split(':').filter(|path| !path.is_empty()).chain(["python3"]) {
            let listed = String::from_utf8(Command::new(python).args(["-c", LIST]).output().unwrap().stdout).unwrap();
            let (minor, opcodes) = listed.split_once('\n').unwrap();
            let minor = minor.parse().unwrap();
            let opcodes: Vec<_> = opcodes.lines().filter_map(|line| line.split_once(' ')).collect();
            let is_wrong = |(number, name): &&(&str, &str)| {
                Instruction::of(minor, number.parse().unwrap()) != by_name(minor, name)
            };
            let wrong: Vec<_> = opcodes.iter().filter(is_wrong).collect();
            assert!(opcodes.len() > 100 && wrong.is_empty(), "3.{minor}: {wrong:?}");
        }
    }
}
