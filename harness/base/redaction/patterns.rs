//! The forms in which a text gives a secret away.

use regex::{Captures, Regex};
use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

/// How the name of an option, a header, a key or a variable ends if its value is a secret.
const SENSITIVE: &str = concat!(
    r"(?:token|secret|passw(?:or)?d|passphrase|credentials?|[-_](?:pwd|pass|dsn)",
    r"|(?:api|access|private|auth|secret|signing|encryption|license|master|account|subscription)[-_]?key)"
);
/// Every sensitive name holds one of these.
const SENSITIVE_PARTS: &[&str] = &["token", "secret", "pass", "credential", "pwd", "dsn", "key"];
/// A value in quotes, which may be escaped ones, as in JSON inside JSON.
const QUOTED: &str = r#"[bu]?(?:\\"(?<escaped>[^"\\]+)\\"|"(?<double>(?:[^"\\]|\\.)+)"|'(?<single>[^']+)')"#;
const BARE: &str = r#"(?<bare>[^\s'"\\&,;(\[{-][^\s'"\\&,;]*)"#;
const VALUE_GROUPS: [&str; 4] = ["escaped", "double", "single", "bare"];
/// Fewer characters make a count or a switch, not a secret.
const SHORTEST: usize = 3;

struct Rule {
    /// What it finds, for a pattern that has no group `name`.
    label: &'static str,
    /// A line that holds none of these, in any case, cannot match. Most lines are passed over this way.
    hints: &'static [&'static str],
    /// `SENSITIVE`, `QUOTED` and `BARE` stand for the constants.
    pattern: &'static str,
    compiled: OnceLock<Regex>,
}

const fn rule(label: &'static str, hints: &'static [&'static str], pattern: &'static str) -> Rule {
    Rule { label, hints, pattern, compiled: OnceLock::new() }
}

/// The programs whose `-p` takes a password.
const PASSWORD_PROGRAMS: &[&str] = &["mysql", "mariadb", "sshpass", "mongo", "7z"];

static RULES: [Rule; 17] = [
    rule("a password in a URL", &["://"], r#"://[^\s/:@'"]*:(?<bare>[^\s/'"]+)@"#),
    rule("a key in a URL", &["://"], r"://(?<bare>[[:word:]-]{10,})@"),
    rule("", &["?"], r#"(?i)[?&](?<name>key|auth|sig|[[:word:]-]*signature)=BARE"#),
    rule(
        "",
        &["authorization"],
        r#"(?i)(?<name>authorization)[\\'"]*(?:[:=]|, )\s*(?:b?[\\'"]+)?(?:[[:alpha:]][[:alnum:]-]{2,16} +)?(?<bare>[^\s'"\\,;]+)"#,
    ),
    rule("a bearer token", &["bearer"], r"(?i)bearer +(?<bare>[[:word:]~+/=.-]{6,})"),
    rule("", &["cookie"], r#"(?i)(?<name>cookie)[\\'"]*: *[\\'"]*(?<bare>[^\s'"=]+=[^'"\\]+)"#),
    // `--password X`, on a command line or in a printed list.
    rule("", SENSITIVE_PARTS, r#"(?i)(?:^|[\s'"])(?<name>-[[:word:]-]*SENSITIVE)(?:\\?['"],? *| +)(?:QUOTED|BARE)"#),
    rule("", &["-u"], r#"(?:^|[\s'"])(?<name>-u|--user)['",= ]+[[:word:]@.-]+:(?<bare>[^\s'"/][^\s'"]*)"#),
    // `password=X`, `password = "X"` and `"password": "X"`.
    rule("", SENSITIVE_PARTS, r#"(?i)(?<name>[[:word:]-]*SENSITIVE|pwd)(?:[\\'"]* ?[:=] ?QUOTED|=BARE)"#),
    // `password = X`. In code that is an assignment, so `X` must end the line or hold a digit.
    rule(
        "",
        SENSITIVE_PARTS,
        r#"(?i)(?<name>[[:word:]-]*SENSITIVE)(?:\s+=\s*|=\s+)(?:QUOTED|(?<bare>[^\s'"=(\[{]\S*)$)"#,
    ),
    rule("", SENSITIVE_PARTS, r#"(?i)(?<name>[[:word:]-]*SENSITIVE)\s+=\s+(?<bare>[^\s'"\\,;(\[{]*\d[^\s'"\\,;]*)"#),
    // `<password>X</password>`, and `<entry key="password" value="X"/>`.
    rule(
        "",
        SENSITIVE_PARTS,
        r"(?i)<(?<name>[[:word:]:.-]*SENSITIVE)(?:\s[^<>]*)?>\s*(?:<!\[CDATA\[)?(?<single>[^<>]+?)\s*(?:\]\]>)?</",
    ),
    rule(
        "",
        SENSITIVE_PARTS,
        r#"(?i)(?:name|key)=['"](?<name>[[:word:].-]*SENSITIVE)['"](?:\s+value=QUOTED|>(?<bare>[^\s<>]+)</)"#,
    ),
    rule(
        "",
        PASSWORD_PROGRAMS,
        r#"\b(?:(?:mysql|mariadb|mongo|7z)[^|;&]*?[\s'"]|sshpass['", ]+)(?<name>-p)(?:QUOTED|BARE)"#,
    ),
    // After any other program, a capital or a digit among letters tells `-pSECRET` from `-pthread` and `-p8080:80`.
    rule(
        "",
        &["-p"],
        r#"(?:^|[\s'"])(?<name>-p)(?<bare>[[:word:]@#%!+*.-]*(?:[A-Z]|[a-z][-_]?\d|\d[a-z])[[:word:]@#%!+*.-]*)(?:$|[\s'"])"#,
    ),
    // `X-Api-Key: X`. The word `token` alone is left out, since parsers say `unexpected token: X`.
    rule("", SENSITIVE_PARTS, r"(?i)(?<name>[[:word:]-]+SENSITIVE|password|secret|api[-_]?key): ?BARE"),
    rule(
        "a token of a well-known form",
        &["ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "glpat-", "xox", "sk-", "hf_", "pypi-a", "akia", "eyj"],
        concat!(
            r"(?:^|[^[:word:]/.-])(?<bare>(?:gh[posu]_|github_pat_|glpat-|xox[abp]-|sk-|hf_|pypi-A)[[:word:]-]{30,}",
            r"|AKIA[0-9A-Z]{16}|eyJ[[:word:]-]{8,}\.[[:word:]-]{8,}\.[[:word:]-]*)"
        ),
    ),
];

/// A secret in a text.
pub struct Found {
    pub range: Range<usize>,
    /// What it is, such as ``the value of `--token` ``. It holds nothing of the secret.
    pub label: String,
    /// The key or the option that it is the value of.
    pub name: Option<String>,
}

pub fn compile(pattern: &str) -> Regex {
    let pattern = pattern.replace("SENSITIVE", SENSITIVE).replace("QUOTED", QUOTED).replace("BARE", BARE);
    Regex::new(&pattern).expect("the pattern is fixed")
}

impl Rule {
    /// `offset` is where the line starts in its text.
    fn find_in<'a>(&'a self, line: &'a str, offset: usize) -> impl Iterator<Item = Found> + 'a {
        let found = move |captures: Captures| {
            let value = VALUE_GROUPS.iter().find_map(|group| captures.name(group))?;
            let name = captures.name("name").map(|name| name.as_str());
            let is_folder =
                name.is_some_and(|name| name.eq_ignore_ascii_case("pwd")) && value.as_str().starts_with('/');
            let is_code = name.is_some() && captures.name("bare").is_some() && looks_like_code(value.as_str());
            let label = name.map_or(self.label.into(), |name| format!("the value of `{name}`"));
            let is_option = name.is_some_and(|name| is_switch(name) || is_long_option(name, value.as_str()));
            let is_secret = could_be_secret(value.as_str()) && !is_folder && !is_code && !is_option;
            let range = offset + value.start()..offset + value.end();
            is_secret.then(|| Found { range, label, name: name.map(String::from) })
        };
        self.compiled.get_or_init(|| compile(self.pattern)).captures_iter(line).filter_map(found)
    }
}

/// A call, a subscript or an attribute, as in `token=next(tokens)` and `password = args.password`.
fn looks_like_code(value: &str) -> bool {
    static CODE: LazyLock<Regex> = LazyLock::new(|| {
        compile(r"^(?:[a-z_.]*[(\[]|[A-Za-z_.]+\(.*\)$|(?:self|[a-z_]+\.[a-z_.]*?)[._]?SENSITIVE\)*$)")
    });
    CODE.is_match(value)
}

/// Whether `-p` and what follows are one option of another meaning.
fn is_long_option(name: &str, value: &str) -> bool {
    name == "-p" && (value == "rint0" || value.starts_with("ython"))
}

/// An option such as `--no-password` takes no value.
fn is_switch(name: &str) -> bool {
    ["--no-", "--ask-", "--with-", "--use-"].iter().any(|prefix| name.starts_with(prefix))
}

/// Rules out a constant, a shell's variable, and a placeholder of our own.
pub fn could_be_secret(value: &str) -> bool {
    let bare = value.trim_end_matches([')', ']', '}']);
    let is_constant =
        ["true", "false", "none", "null", "bearer", "basic"].iter().any(|word| bare.eq_ignore_ascii_case(word));
    let is_variable =
        value.strip_prefix('$').is_some_and(|name| name.starts_with(['{', '(']) || name == name.to_uppercase());
    let is_placeholder = value.contains("[redacted]") || value.contains("{env:");
    value.len() >= SHORTEST && !is_constant && !is_variable && !is_placeholder
}

/// Every secret that a text gives away by its form, in order. No two overlap.
pub fn find(text: &str) -> Vec<Found> {
    let mut all = private_keys(text);
    let mut offset = 0;
    for line in text.split_inclusive('\n') {
        let lowercase = line.to_ascii_lowercase();
        for rule in RULES.iter().filter(|rule| rule.hints.iter().any(|hint| lowercase.contains(hint))) {
            all.extend(rule.find_in(line.trim_end(), offset));
        }
        offset += line.len();
    }
    merge(all)
}

/// Puts them in order, and joins those that overlap.
pub fn merge(mut all: Vec<Found>) -> Vec<Found> {
    all.sort_by_key(|found| found.range.start);
    let mut merged: Vec<Found> = Vec::new();
    for found in all {
        match merged.last_mut() {
            Some(last) if found.range.start < last.range.end => last.range.end = last.range.end.max(found.range.end),
            _ => merged.push(found),
        }
    }
    merged
}

/// The body of each PEM block that holds a private key. One that was cut short runs to the end of the text.
fn private_keys(text: &str) -> Vec<Found> {
    const MARK: &str = "PRIVATE KEY-----";
    let marks: Vec<_> = text.match_indices(MARK).map(|(start, _)| start).collect();
    let body = |pair: &[usize]| {
        let start = pair[0] + MARK.len();
        let end =
            pair.get(1).map_or(text.len(), |&next| text[start..next].rfind("-----").map_or(next, |at| start + at));
        could_be_secret(&text[start..end]).then(|| Found {
            range: start..end,
            label: "a private key".into(),
            name: None,
        })
    };
    marks.chunks(2).filter_map(body).collect()
}

/// Whether the word after this one on a command line is a secret.
pub fn is_secret_option(word: &str) -> bool {
    static OPTION: LazyLock<Regex> = LazyLock::new(|| compile(r"(?i)^-[[:word:]-]*SENSITIVE$"));
    word.starts_with('-') && has_sensitive_part(word) && OPTION.is_match(word) && !is_switch(word)
}

/// Whether this word of a command names a program whose `-p` takes a password.
pub fn takes_password(word: &str) -> bool {
    let program = word.rsplit('/').next().unwrap_or(word);
    PASSWORD_PROGRAMS.iter().any(|known| program.starts_with(known))
}

pub fn is_secret_variable(name: &str) -> bool {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| compile(r"(?i)SENSITIVE(?:$|_)|_key$"));
    name.ends_with("_PAT") || (has_sensitive_part(name) && VARIABLE.is_match(name))
}

pub fn has_sensitive_part(name: &str) -> bool {
    let lowercase = name.to_ascii_lowercase();
    SENSITIVE_PARTS.iter().any(|part| lowercase.contains(part))
}
