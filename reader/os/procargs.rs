//! What macOS answers to `KERN_PROCARGS2`. It needs no Mac, so it is tested on every system.

/// The answer is a count of arguments, the path that was run, padding, the arguments, and then the environment.
pub(super) fn command(answer: &[u8]) -> Vec<String> {
    let Some((count, strings)) = answer.split_first_chunk() else { return Vec::new() };
    let words = strings.split(|&byte| byte == 0).skip(1).skip_while(|word| word.is_empty());
    words.take(u32::from_ne_bytes(*count) as usize).map(|word| String::from_utf8_lossy(word).into_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::command;

    #[test]
    fn the_command_keeps_an_empty_word_and_leaves_out_the_environment() {
        let answer = [&3_u32.to_ne_bytes()[..], b"/bin/python3\0\0\0\0python3\0\0app.py\0TOKEN=secret\0"].concat();
        assert_eq!(command(&answer), ["python3", "", "app.py"]);
        assert!(command(&answer[..3]).is_empty());
    }
}
