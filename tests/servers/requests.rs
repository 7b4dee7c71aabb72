//! Requests at the edges of RFC 9110 and RFC 9112, and what each must get.

pub struct Case {
    pub request: Vec<u8>,
    /// For each reply, the statuses that the RFCs allow.
    pub statuses: Vec<&'static [u16]>,
    /// The last reply's body.
    pub body: Option<&'static str>,
    /// A header of the last reply, and a word in it.
    pub header: Option<(&'static str, &'static str)>,
    /// `None` where the server may choose, so long as it does what it announces.
    pub closes: Option<bool>,
}

fn case(request: impl AsRef<[u8]>, statuses: &'static [u16]) -> Case {
    Case {
        request: request.as_ref().to_vec(),
        statuses: vec![statuses],
        body: None,
        header: None,
        closes: None,
    }
}

fn served(request: impl AsRef<[u8]>, body: &'static str) -> Case {
    Case {
        body: Some(body),
        closes: Some(false),
        ..case(request, &[200])
    }
}

fn closing(request: impl AsRef<[u8]>, statuses: &'static [u16]) -> Case {
    Case {
        closes: Some(true),
        ..case(request, statuses)
    }
}

fn line(start: &str) -> String {
    format!("{start} HTTP/1.1\r\nHost: a\r\n\r\n")
}

fn with_header(header: &str) -> String {
    format!("GET /plaintext HTTP/1.1\r\nHost: a\r\n{header}\r\n\r\n")
}

fn post(headers: &str, body: &str) -> String {
    format!("POST /echo HTTP/1.1\r\nHost: a\r\n{headers}\r\n\r\n{body}")
}

fn chunked(body: &str) -> String {
    post("Transfer-Encoding: chunked", body)
}

const HELLO: &str = "Hello, World!";

pub fn heads() -> Vec<Case> {
    let mut cases = Vec::new();
    let tolerated = [
        "GET /plaintext HTTP/1.1\r\nhOsT:\ta \t\r\nEmpty:\r\n\r\n",
        "GET /plaintext HTTP/1.1\nHost: a\n\n",
        "\r\nGET /plaintext HTTP/1.1\r\nHost: a\r\n\r\n",
        "GET /plaintext HTTP/1.1\r\nHost: [::1]:80\r\n\r\n",
        &line("GET http://a/plaintext?b"),
        &with_header("Name: é"),
        &with_header("Connection: Upgrade\r\nUpgrade: h2c"),
        &with_header("Connection: closer"),
        &with_header("Range: bytes=0-1"),
    ];
    cases.extend(tolerated.map(|request| served(request, HELLO)));
    let bad_headers = [
        "Bad Name: a",
        "Bad@: a",
        ": a",
        "No-Colon",
        "Name : a",
        "Name: a\0b",
        "Name: a\x01b",
        "Name: a\rb",
        "Name: a\r\n folded",
    ];
    cases.extend(bad_headers.map(|header| closing(with_header(header), &[400])));
    let bad_lines = [
        "GET /plaintext\r\n\r\n",
        "GET /plaintext HTTP/2.0\r\nHost: a\r\n\r\n",
        "GET /plaintext http/1.1\r\nHost: a\r\n\r\n",
        "GET /a b HTTP/1.1\r\nHost: a\r\n\r\n",
        "GET / HTTP/1.1\r\n Host: a\r\n\r\n",
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        "\x16\x03\x01\x02\x00\x01\r\n\r\n",
    ];
    cases.extend(bad_lines.map(|request| closing(request, &[400, 505])));
    cases.extend([
        case("GET /plaintext HTTP/1.1\r\n\r\n", &[400]),
        case("GET /plaintext HTTP/1.1\r\nHost: a b\r\n\r\n", &[400]),
        case(with_header("Host: b"), &[400]),
        case(line("GET plaintext"), &[400]),
        case(line("GET *"), &[400]),
        case(line("BREW /plaintext"), &[501]),
        case(line("get /plaintext"), &[501]),
        case(line("CONNECT a:1"), &[400, 405, 501]),
        case(line("OPTIONS *"), &[200, 405, 501]),
        case(line("GET /missing"), &[404]),
        case(with_header("If-Match: \"a\""), &[412]),
    ]);
    cases.extend(
        [("POST /plaintext", "GET"), ("GET /echo", "POST")].map(|(start, allowed)| Case {
            header: Some(("Allow", allowed)),
            ..case(line(start), &[405])
        }),
    );
    let bad_numbers = [
        "/bytes/x",
        "/bytes/+5",
        "/bytes/-1",
        "/bytes/1073741825",
        "/bytes/18446744073709551617",
        "/work/1.5",
        "/work/1000001",
        "/sleep/60001",
        "/sleep/60000001us",
        "/sleep/us",
        "/api?sleep=x",
    ];
    cases.extend(bad_numbers.map(|path| case(line(&format!("GET {path}")), &[400])));
    cases
}

pub fn connections() -> Vec<Case> {
    let next = line("GET /json");
    vec![
        closing("GET /plaintext HTTP/1.0\r\n\r\n", &[200]),
        closing(with_header("Connection: TE, close") + &next, &[200]),
        closing(with_header("Connection: TE\r\nConnection: CLOSE"), &[200]),
        closing("GET /files/small HTTP/1.0\r\n\r\n", &[200]),
        closing("GET /sleep/1 HTTP/1.0\r\n\r\n", &[200]),
        Case {
            header: Some(("Connection", "keep-alive")),
            ..served(
                "GET /plaintext HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n",
                HELLO,
            )
        },
        Case {
            statuses: vec![&[200]; 3],
            ..served(
                line("GET /sleep/1") + &line("GET /files/small") + &chunked("1\r\na\r\n0\r\n\r\n"),
                "a",
            )
        },
        Case {
            statuses: vec![&[200], &[400]],
            ..closing(
                line("GET /sleep/1") + &with_header("Bad Name: a") + &next,
                &[],
            )
        },
    ]
}

pub fn bodies() -> Vec<Case> {
    let mut cases = vec![
        served(line("POST /echo"), ""),
        served(post("Content-Length: 0", ""), ""),
        served(post("content-length:\t005 ", "hello"), "hello"),
        served(chunked("0\r\n\r\n"), ""),
        served(
            chunked("2\r\nhe\r\nA\r\nllo, world\r\n0\r\n\r\n"),
            "hello, world",
        ),
        served(
            chunked("2;a=\"b\"\r\nhi\r\n00;c\r\nTrailer: d\r\n\r\n"),
            "hi",
        ),
        served(
            post("Transfer-Encoding: Chunked", "1\r\na\r\n0\r\n\r\n"),
            "a",
        ),
        case(
            post("Transfer-Encoding: gzip, chunked", "0\r\n\r\n"),
            &[501],
        ),
        closing(post("Transfer-Encoding: gzip", ""), &[400]),
        closing(post("Transfer-Encoding: gzip, identity", ""), &[400]),
        closing(
            post("Transfer-Encoding: chunked\r\nTransfer-Encoding: gzip", ""),
            &[400],
        ),
        closing(post("Transfer-Encoding: chunked, gzip", ""), &[400]),
        closing(
            post("Transfer-Encoding: chunked, chunked", "0\r\n\r\n"),
            &[400, 501],
        ),
        closing(
            post(
                "Transfer-Encoding: chunked\r\nContent-Length: 5",
                "0\r\n\r\n",
            ),
            &[400],
        ),
        closing(
            "POST /echo HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
            &[400],
        ),
        case(post("Expect: magic\r\nContent-Length: 1", "a"), &[200, 417]),
        // HTTP/1.0 has no interim replies.
        closing(
            "POST /echo HTTP/1.0\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\na",
            &[200],
        ),
    ];
    // A body that looks like a request must never be served as one.
    let decoy = line("GET /json");
    let unwanted: [(_, &[u16]); 3] = [
        ("GET /plaintext", &[200]),
        ("POST /missing", &[404]),
        ("POST /json", &[405]),
    ];
    cases.extend(unwanted.map(|(start, statuses)| {
        let length = decoy.len();
        case(
            format!("{start} HTTP/1.1\r\nHost: a\r\nContent-Length: {length}\r\n\r\n{decoy}"),
            statuses,
        )
    }));
    let bad_lengths = [
        "",
        "-1",
        "+5",
        "five",
        "0x5",
        "5 5",
        "5, 6",
        "18446744073709551621",
        "5\r\nContent-Length: 6",
    ];
    cases.extend(
        bad_lengths
            .map(|length| closing(post(&format!("Content-Length: {length}"), "hello"), &[400])),
    );
    let bad_chunks = [
        "\r\n\r\n",
        "g\r\n",
        "+1\r\na\r\n0\r\n\r\n",
        "0x1\r\na\r\n0\r\n\r\n",
        "1\r\nab\r\n0\r\n\r\n",
        "1\na\r\n0\r\n\r\n",
        "1\r\na\n0\r\n\r\n",
        "1;a\nb\r\na\r\n0\r\n\r\n",
    ];
    cases.extend(bad_chunks.map(|body| closing(chunked(body), &[400])));
    cases
}

/// The refused requests are unfinished: the answer may not wait for the rest.
pub fn limits() -> Vec<Case> {
    let filler = |length: usize| "a".repeat(length);
    let headers = |count: usize| vec!["A: b"; count].join("\r\n");
    let room = (16 << 10) - with_header("A: ").len();
    vec![
        served(
            line(&format!("GET /plaintext?{}", filler((8 << 10) - 11))),
            HELLO,
        ),
        closing(
            line(&format!("GET /plaintext?{}", filler((8 << 10) - 10))),
            &[414],
        ),
        closing(format!("GET /{}", filler(17 << 10)), &[414]),
        served(with_header(&format!("A: {}", filler(room))), HELLO),
        closing(with_header(&format!("A: {}", filler(room + 1))), &[431]),
        closing(format!("GET / HTTP/1.1\r\nA: {}", filler(17 << 10)), &[431]),
        closing("\r\n".repeat(9 << 10), &[400, 414, 431]),
        served(with_header(&headers(99)), HELLO),
        closing(with_header(&headers(100)), &[431]),
        closing(post("Content-Length: 16777217", ""), &[413]),
        closing(
            post("Expect: 100-continue\r\nContent-Length: 16777217", ""),
            &[413],
        ),
        closing(chunked("1\r\na\r\n1000000\r\n"), &[413]),
        closing(chunked("10000000000000001\r\n"), &[400, 413]),
        closing(
            chunked(&format!("1;{}", filler(17 << 10))),
            &[400, 413, 431],
        ),
        closing(
            chunked(&format!("0\r\nA: {}", filler(17 << 10))),
            &[400, 413, 431],
        ),
    ]
}
