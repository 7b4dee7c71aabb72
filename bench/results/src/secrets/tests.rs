use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::Secrets;
use super::find::Syntax::{self, Body, Command, Header, Prose, Url};

/// In each text, exactly what lies between `«` and `»` is a credential.
const CASES: &[(Syntax, &str)] = &[
    (Header, "Authorization: Bearer «a.b-c»"),
    (
        Header,
        "proxy-authorization:«AWS4 Credential=a, Signature=b»",
    ),
    (Header, "Cookie: «a=1; b=\"2\"» "),
    (Header, "X-Api-Key: «k»"),
    (Header, "Ocp-Apim-Subscription-Key: «k»"),
    (Header, "X-Forwarded: Bearer «abcdefgh»"),
    (
        Header,
        "Referer: https://«me:pw»@a.test/?access_token=«t»&b=1",
    ),
    (Header, "Content-Type: text/plain; charset=utf-8"),
    (Header, "Idempotency-Key: 7"),
    (Header, "Authorization:"),
    (Url, "/a?key=«k»&page=2&X-Amz-Signature=«s%2F»#top"),
    (Url, "/a;jsessionid=«1»"),
    (
        Url,
        "/a?user%5Bpassword%5D=«p»&author=me&max_tokens=9&sort_key=a",
    ),
    (Url, "/reset/«eyJhbGciOiJIUzI1NiJ9.e30.abc»/now"),
    (Url, "«me:p%40ss»@localhost:8080/"),
    (Url, "/auth/token?sync=data"),
    (
        Body,
        r#"{"user":"me", "password" : "«a\"b c»", "apiKey":«123», "auth":{"n":1}}"#,
    ),
    (Body, r#"{"query":"login(password: \"«p w»\")"}"#),
    (
        Body,
        "grant_type=password&client_secret=«a b»&user[password]=«c»",
    ),
    (Body, "<user>me</user><wsse:Password>«p»</wsse:Password>"),
    (Body, "user: me\npassword: «a b»\nsecret = «c»\n"),
    (
        Body,
        "Content-Disposition: form-data; name=\"password\"\r\n\r\n«p»\r\n--x",
    ),
    (
        Command,
        "env DB_PASSWORD=«p» PGPASSWORD='«a b»' SECRET_KEY_BASE=\"«c d»\" ./server",
    ),
    (Command, r"PASS=«'a'\''b'» TOKEN=«a\ b»; ./server"),
    (
        Command,
        "./server --password «p» --api-key=«k» -token '«t u»' --port {port}",
    ),
    (Command, "java -Dspring.datasource.password=«p» -jar a.jar"),
    (
        Command,
        "docker run -e \"DB_PASS=«a&b c»\" -u 1000:1000 -p 80:80 a:1@sha256:ff auth:latest",
    ),
    (
        Command,
        "sh -c 'TOKEN=«t» ./server --secret «s»' && echo 'done'",
    ),
    (
        Command,
        "./s --db postgres://«me:p@ss»@db/a redis://«:p/q»@r --to http://a:80/b@c",
    ),
    (
        Command,
        "./s 'Server=a;Password=«p»;' «me:pw»@tcp(db)/a postgres://postgres@db",
    ),
    (Command, "./s --config '{\"token\":\"«t»\",\"n\":1}'"),
    (
        Command,
        "curl -H 'Authorization: Basic «YTpi»' -u «me:pw» https://«tok»@a.test",
    ),
    (Command, "sshpass -p «pw» ssh -p 2222 {host}"),
    (Command, "mysql -p«pw»; redis-cli -a «pw2»; mkdir -p logs"),
    (Command, "redis-server --requirepass «pw» --port $PORT"),
    (
        Command,
        "./s --key \"$KEY\" --tls-key a.pem --password $PW --token=$(cat t) --no-auth a --auth --b",
    ),
    (
        Command,
        "./s --password-file /run/p --token-ttl 5 redis://:${PW}@r",
    ),
    (
        Prose,
        "cannot make a key: x; --key FILE; mio::token::Token; it can't",
    ),
    (Prose, "3 | header = [\"Cookie: «a=1; b=2»"),
];

#[test]
fn credentials_are_found_in_the_usual_places_and_nothing_else_is() {
    for &(syntax, marked) in CASES {
        let text = marked.replace(['«', '»'], "");
        let mut remarked = text.clone();
        for found in super::find::credentials(&text, syntax).iter().rev() {
            remarked.insert(found.value.end, '»');
            remarked.insert(found.value.start, '«');
        }
        assert_eq!(remarked, marked);

        let mut secrets = Secrets::default();
        let concealed = secrets.conceal(&text, syntax);
        assert_eq!(secrets.reveal(&concealed, syntax), text);
        assert_eq!(Secrets::default().conceal(&concealed, syntax), concealed);
    }
}

#[test]
fn any_text_comes_back_as_it_was() {
    let pieces = "token|-p|sshpass|--key|-u|Bearer|http|a1234567|é|'|\"|\\|=|:|://|@| |&|>|<|\n|{secret:|}|name=";
    let pieces: Vec<_> = pieces.split('|').collect();
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    for _ in 0..4000 {
        let text: String = (0..8)
            .map(|_| pieces[random.random_range(0..pieces.len())])
            .collect();
        for syntax in [Header, Url, Body, Command] {
            let mut secrets = Secrets::default();
            let concealed = secrets.conceal(&text, syntax);
            assert_eq!(secrets.reveal(&concealed, syntax), text);
            secrets.redact(&text);
        }
    }
}

#[test]
fn an_echo_is_redacted_though_it_was_cut_decoded_or_escaped() {
    let mut secrets = Secrets::default();
    secrets.learn("Authorization: Basic bWU6aHVudGVyMg==", Header);
    secrets.learn("Cookie: id=0123456789abcdefghij; n=1", Header);
    secrets.learn("/?password=p%40ss&pin=epol", Url);
    assert_eq!(
        secrets.redact("hunter2 for 0123456789abc..., p@ss; n=1 on epoll"),
        "[redacted] for [redacted]..., [redacted]; n=1 on epoll"
    );
}

#[test]
fn each_value_has_one_placeholder_wherever_it_stands() {
    let mut secrets = Secrets::default();
    let given = json!({
        "external": ["auth=./server hunter22"],
        "path": ["/?token=a", "/?token=hunter22"],
        "metric": "/?token=a.p99",
    });
    let expected = json!({
        "external": ["auth=./server {secret:TOKEN}"],
        "path": ["/?token={secret:TOKEN_2}", "/?token={secret:TOKEN}"],
        "metric": "/?token={secret:TOKEN_2}.p99",
    });
    assert_eq!(
        secrets.conceal_settings(&given.to_string()),
        expected.to_string()
    );

    let line =
        "--models key=epoll:accept=herd@./old --sweep path=/?token=a,/b -HCookie:c --body=pin=1";
    let words: Vec<_> = line.split(' ').map(str::to_owned).collect();
    assert_eq!(
        secrets.conceal_command_line(&words).join(" "),
        "--models key=epoll:accept=herd@./old --sweep path=/?token={secret:TOKEN_2},/b \
         -HCookie:{secret:COOKIE} --body=pin={secret:PIN}"
    );
}

#[test]
fn a_supplied_value_stays_text_in_a_command() {
    let (mut secrets, value) = (Secrets::default(), r#"a 'b' "$(c)" \;"#);
    let command = r#"printf '%s\n' {secret:A} '{secret:A}' "{secret:A}""#;
    let settings = json!({ "external": [command] }).to_string();
    let missing = secrets.supply(&settings, |_| None).unwrap_err();
    assert!(
        missing.0.contains("IODUEL_SECRET_A, for external"),
        "{missing}"
    );

    secrets
        .supply(&settings, |_| Some(value.to_owned()))
        .unwrap();
    let mut shell = std::process::Command::new("sh");
    let output = shell
        .args(["-c", &secrets.reveal(command, Command)])
        .output();
    assert_eq!(
        output.unwrap().stdout,
        format!("{value}\n").repeat(3).as_bytes()
    );
}
