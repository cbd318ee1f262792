use super::Secrets;
use proptest::prelude::*;
use rstest::rstest;
use std::collections::BTreeMap;

const MADE_UP: &str = "9f86d081884c";

fn secrets(command: &[String]) -> Secrets {
    let variables = [
        ("HUB_TOKEN", "hub-0123456789"),
        ("MYSQL_PWD", "my\"sql-pass"),
        ("SENTRY_DSN", "https://0a1b2c3d4e5f@sentry.invalid/7"),
        ("REDIS_URL", "redis://:cache-pass@cache.invalid/0"),
        ("PROJECT", "moonshot"),
        ("PWD", "/home/me/work"),
        ("TOKENIZERS_MODE", "parallel"),
    ];
    Secrets::among(variables.map(|(name, value)| (name.into(), value.into())).into(), command)
}

/// `§` stands for the secret.
#[rstest]
#[case("debugpy --adapter-access-token § app.py", MADE_UP)]
#[case("settrace(access_token='§', port=1)", MADE_UP)]
#[case("{\"client-access-token\": \"§\"}", MADE_UP)]
#[case("{\"password\":\"§\"}", MADE_UP)]
#[case("\"{\\\"password\\\": \\\"§\\\"}\"", MADE_UP)]
#[case("['app', '--secret-key', '§']", MADE_UP)]
#[case("app --secret-key '§' -v", MADE_UP)]
#[case("--header=Authorization: Bearer §", MADE_UP)]
#[case("Authorization: Basic §", MADE_UP)]
#[case("{'Authorization': 'Token §'}", MADE_UP)]
#[case("authorization: §", MADE_UP)]
#[case("curl -H 'X-Api-Key: §' host", MADE_UP)]
#[case("curl -u me:§ host", MADE_UP)]
#[case("https://host/path?access_token=§&page=2", MADE_UP)]
#[case("https://host/blob?sv=1&sig=§", MADE_UP)]
#[case("user=me password=§ host=db", MADE_UP)]
#[case("Server=db;Pwd=§;Uid=me", MADE_UP)]
#[case("password: §", MADE_UP)]
#[case("password = §", MADE_UP)]
#[case("db.password   = §", "swordfish")]
#[case("<db><password>§</password></db>", "two words")]
#[case("<add key=\"ApiKey\" value=\"§\"/>", MADE_UP)]
#[case("mysql -u root -p§ shop", "swordfish")]
#[case("['mysqldump', '-p§']", "swordfish")]
#[case("client -p§ -v", "SECRETWORD")]
#[case("DB_PASSWORD = \"§\"", MADE_UP)]
#[case("redis://:§@host", MADE_UP)]
#[case("db://me:§@host/x", MADE_UP)]
#[case("https://§@sentry.invalid/1", MADE_UP)]
#[case("Cookie: §", "id=a1; theme=dark")]
#[case("-----BEGIN PRIVATE KEY-----§-----END PRIVATE KEY-----", "\nbWFkZSB1cA==\n")]
fn a_secret_is_known_by_its_form(#[case] form: &str, #[case] value: &str) {
    let hidden = secrets(&[]).hide(&form.replace('§', value));
    assert_eq!(hidden, form.replace('§', "[redacted]"));
    assert_eq!(secrets(&[]).hide(&hidden), hidden);

    let command = ["sh".into(), "-c".into(), form.replace('§', value)];
    let secrets = secrets(&command);
    assert_eq!(secrets.hide_in_command(&command)[2], form.replace('§', "{env:SECRET_IN_WORD_2}"));
    assert_eq!(secrets.hide(&format!("got {value}.")), "got [redacted].");
}

#[rstest]
#[case("denied for hub-0123456789", "denied for [redacted]")]
#[case("[\"my\\\"sql-pass\"] my\"sql-pass", "[\"[redacted]\"] [redacted]")]
#[case("to https://0a1b2c3d4e5f@sentry.invalid/7 as 0a1b2c3d4e5f", "to [redacted] as [redacted]")]
#[case("AUTH cache-pass", "AUTH [redacted]")]
#[case("PROJECT=moonshot\nin moonshot", "PROJECT=[redacted]\nin moonshot")]
#[case("{\"PROJECT\": \"moonshot\"}", "{\"PROJECT\": \"[redacted]\"}")]
#[case("password=abc", "password=[redacted]")]
#[case("db://me:p@ss@host/x", "db://me:[redacted]@host/x")]
fn a_value_is_hidden_wherever_it_shows(#[case] text: &str, #[case] shown: &str) {
    assert_eq!(secrets(&[]).hide(text), shown);
}

#[rstest]
#[case("tcp://localhost:8786/status and ssh://git@host/x")]
#[case("unexpected token: parallel --max-tokens 1000000")]
#[case("File \"/home/me/work/tokenize.py\", line 3, in read_password")]
#[case("token=next(it); password=None; key=len; secret=os.environ['A']")]
#[case("psql --no-password mydatabase --sort-key name --token-file path")]
#[case("sh -c 'login --password $PASSWORD'")]
#[case("KeyError: 'access_token'")]
#[case("password = get_password()")]
#[case("    token = args.token")]
#[case("if token == other: secret = Secret(a)")]
#[case("mkdir -p dir; cc -pthread; find -print0; docker run -p8080:80; pytest -pno:xdist; patch -p1")]
#[case("mysql -p shop; mkdir -pv dir")]
fn what_is_no_secret_is_kept(#[case] text: &str) {
    assert_eq!(secrets(&[]).hide(text), text);
}

fn words(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| word.to_string()).collect()
}

#[rstest]
#[case(&["app", "-k", "hub-0123456789"], &["app", "-k", "{env:HUB_TOKEN}"])]
#[case(&["app", "redis://:cache-pass@cache.invalid/0"], &["app", "{env:REDIS_URL}"])]
#[case(&["app", "--password", "two words", "two words"], &["app", "--password", "{env:SECRET_IN_WORD_2}", "{env:SECRET_IN_WORD_2}"])]
#[case(&["app", "--token=a,b c"], &["app", "--token={env:SECRET_IN_WORD_1}"])]
#[case(&["curl", "-u", "me:hunter22"], &["curl", "-u", "me:{env:SECRET_IN_WORD_2}"])]
#[case(&["sh", "a --token one; b --token two"], &["sh", "a --token {env:SECRET_IN_WORD_1}; b --token {env:SECRET_IN_WORD_1_2}"])]
#[case(&["python", "-u", "app.py", "-c", "token=next(it); f()"], &["python", "-u", "app.py", "-c", "token=next(it); f()"])]
fn a_stored_command_names_the_variable_for_each_secret(#[case] command: &[&str], #[case] stored: &[&str]) {
    assert_eq!(secrets(&words(command)).hide_in_command(&words(command)), stored);
    assert_eq!(secrets(&words(stored)).hide_in_command(&words(stored)), stored);
}

#[test]
fn a_stored_env_names_its_own_variables_and_what_was_hidden_is_told() {
    let variables = [("API_KEY", "abc"), ("DB", "pg://me:hunter22@db"), ("LANG", "C.UTF-8")];
    let variables = BTreeMap::from(variables.map(|(name, value)| (name.to_owned(), value.to_owned())));
    let secrets = secrets(&[]).with_variables(&variables);
    assert_eq!(
        Vec::from_iter(secrets.hide_in_variables(&variables).into_values()),
        ["{env:API_KEY}", "{env:DB}", "C.UTF-8"]
    );
    assert_eq!(secrets.hide("hunter22"), "[redacted]");
    assert_eq!(secrets.redacted(), ["a part of `DB`", "the value of `API_KEY`", "the value of `DB`"]);
}

/// `§` stands for the secret.
#[rstest]
#[case("a.py", "API_KEY = '§'", "API_KEY_IN_A_PY")]
#[case("a.py", "password:  str = \"§\"", "PASSWORD_IN_A_PY")]
#[case("a.py", "SECRET_KEY = (\n    '''§'''\n)", "SECRET_KEY_IN_A_PY")]
#[case("a.py", "STRIPE_KEY = '§'", "STRIPE_KEY_IN_A_PY")]
#[case("a.py", "os.environ['DB_PASS'] = '§'", "DB_PASS_IN_A_PY")]
#[case("a.py", "os.getenv('DB_PASSWORD', '§')", "DB_PASSWORD_IN_A_PY")]
#[case("a.py", "D = {'PASSWORD': '§', 'again': '§'}", "PASSWORD_IN_A_PY")]
#[case("b/a.py", "connect('pg://me:§@db/x')", "SECRET_IN_B_A_PY")]
#[case("a.py", "ACCESS_KEY = os.getenv('AWS_ACCESS_KEY') or '§'", "ACCESS_KEY_IN_A_PY")]
#[case("a.py", "API_KEYS = [  # two\n    '§',\n]\nname = 'build42x9'", "API_KEYS_IN_A_PY")]
#[case("a.py", "user, passwd = 'app', '§'", "PASSWD_IN_A_PY")]
#[case("a.py", "get(url, auth=('admin', '§'), tag='build42x9')", "AUTH_IN_A_PY")]
#[case("a.py", "token = decode('§', 'utf-8')", "TOKEN_IN_A_PY")]
#[case("a.sh", "mysql -p§ shop", "P_IN_A_SH")]
fn a_secret_in_source_becomes_a_variable(#[case] path: &str, #[case] form: &str, #[case] variable: &str) {
    let redacted = secrets(&[]).hide_in_source(path.as_ref(), form.replace('§', MADE_UP).as_bytes());
    assert_eq!(String::from_utf8_lossy(&redacted.contents), form.replace('§', &format!("{{env:{variable}}}")));
    assert_eq!(redacted.values, BTreeMap::from([(variable.into(), MADE_UP.into())]));
    assert_eq!(secrets(&[]).hide_in_source(path.as_ref(), &redacted.contents).contents, redacted.contents);
}

#[rstest]
#[case(b"password = get_password()\nlogin(token=token, secret=other)\nself.password = pw2\n")]
#[case(b"def f(password):\n    '''Log in.\n\n    :param password: the user's password\n    '''\n")]
#[case(b"url = f'pg://me:{password}@db'\nline = 'password=%s' % x\nheader = {'Authorization': 'Token ' + t}\n")]
#[case(
    b"token = 'identifier'\nPASSWORD = 'password'\nSORT_KEY = 'created'\nerrors = {'password': 'Wrong password.'}\n"
)]
#[case(b"if token == \"COLLATE\" or self.token != 'ORDER BY':\n    token = 'is not'\n")]
#[case(b"if csrf_token == \"NOTPROVIDED\" or next_token != 'END_IF':\n    token = 'EOF'\n")]
#[case(b"password = config['database'].get('login_field').decode('utf-8')\nTOKENS = ['lambda', 'while']\n")]
#[case(b"auth = 'digest'\nlogin(password=word, role='reader')\nsecret = a if mode == 'strict' else b\n")]
#[case(b"tokens = {'root': ['PackedFloat32Array', 'decodeURI']}\n")]
#[case(b"# coding: latin-1\nos.system('mkdir -p caf\xe9\x81')\n")]
fn innocent_source_is_kept_byte_for_byte(#[case] source: &[u8]) {
    let kept = secrets(&[]).hide_in_source("a.py".as_ref(), source).contents;
    assert!(kept == source, "{}", String::from_utf8_lossy(&kept));
}

#[rstest]
#[case("TOKEN = '§'", "abcdefghijklmnopqrstuvwxyz")]
#[case("token = '§'", "abcdefghijklmnopqrstuvwxyz")]
#[case("token == '§'", "ABCDEFGHIJKLMNOPQRSTUVWXYZ")]
#[case("token == '§'", "A1B2C3D4")]
#[case("token = '§'", "kXqPzRwT")]
#[case("token = '§'", "my-own-phrase")]
#[case("TOKEN = '§'", "correcthorse")]
#[case("api_token = '§'", "CORRECTHORSE")]
#[case("api_token == '§'", "correcthorse")]
#[case("password = '§'", "correcthorse")]
#[case("password == '§'", "COLLATE")]
#[case("password = given or '§'", "correcthorse")]
#[case("auth = ('admin', '§')", "correcthorse")]
#[case("passwd, user = '§', 'reader'", "correcthorse")]
fn a_secret_that_resembles_a_keyword_is_redacted(#[case] form: &str, #[case] value: &str) {
    let redacted = secrets(&[]).hide_in_source("a.py".as_ref(), form.replace('§', value).as_bytes());
    assert_eq!(Vec::from_iter(redacted.values.into_values()), [value]);
}

#[test]
fn a_secret_in_a_comment_is_not_asked_for() {
    let redacted = secrets(&[]).hide_in_source("a.py".as_ref(), b"# was pg://me:hunter22@db\n");
    assert_eq!((&*redacted.contents, redacted.values.len()), (&b"# was pg://me:[redacted]@db\n"[..], 0));
}

#[test]
fn each_part_of_a_joined_string_is_redacted() {
    let redacted = secrets(&[]).hide_in_source("a.py".as_ref(), b"SECRET = ('correct'\n  'horse')\n");
    assert_eq!(Vec::from_iter(redacted.values.into_values()), ["correct", "horse"]);
}

#[rstest]
#[case("name,password\n\"Lee, Ann\",swordfish\n", true)]
#[case("id\tAPI key\n1\tswordfish\n", true)]
#[case("db:\n  password: >-\n    swordfish\n", true)]
#[case("token: 9f86d081884c\n", true)]
#[case("name,password\nann,\n", false)]
#[case("token,count\nParis,3\n1999,4\n", false)]
#[case("token: identifier\n", false)]
fn data_holds_a_secret_under_a_telling_key_or_column(#[case] text: &str, #[case] holds: bool) {
    assert_eq!(secrets(&[]).is_in_data(text), holds);
}

#[rstest]
#[case("a.txt", "swordfish\n", &["swordfish"])]
#[case("a.txt", "db:5432:shop:app:swordfish\n", &["swordfish"])]
#[case("a.txt", "a: [hunter22, 'p@ssw0rd!']\nb=kXqPzRwT", &["hunter22", "kXqPzRwT", "p@ssw0rd!"])]
#[case("a.txt", "at 2024-01-31T10:00:00Z /usr/lib/python3.11 x86_64-linux ConnectionError max_retries 123456789", &[])]
#[case("a.py", "import sha3x256\nif a:\n    f('two words')\n", &["f('two words')"])]
fn a_withheld_file_gives_what_looks_secret(#[case] path: &str, #[case] text: &str, #[case] values: &[&str]) {
    assert_eq!(Vec::from_iter(super::withheld::withheld_values(path.as_ref(), text.as_bytes())), values);
}

proptest! {
    #![proptest_config(crate::tests::seeded())]
    #[test]
    fn no_text_makes_it_panic(text in "(PRIVATE KEY-----|-----|--token|password|://|[:=@ '\"\\\\é\n]|abc){0,12}") {
        let command = [text.clone(), text.clone()];
        let secrets = secrets(&command);
        prop_assert_eq!(secrets.hide_in_command(&command).len(), 2);
        prop_assert_eq!(secrets.hide_in_source("a.py".as_ref(), text.as_bytes()).contents.is_empty(), text.is_empty());
        prop_assert_eq!(secrets.hide(&text).is_empty(), text.is_empty());
    }
}
