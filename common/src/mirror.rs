//! A handler that stands for another server with that server's own work taken out: it answers each
//! request with a copy of the reply that the server gave to it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use httparse::Header;

use crate::handler::{Body, Handler, Response};
use crate::head::decimal;
use crate::headers::{Headers, is_named};
use crate::limits;
use crate::request::Request;

/// One reply as it was received, without any chunk framing.
pub struct CopiedReply {
    /// The status.
    pub status: u16,
    /// Each header's name and value.
    pub headers: Vec<(String, Vec<u8>)>,
    /// The content.
    pub body: Vec<u8>,
}

/// The copied replies, by the target of the request that they answer.
#[derive(Default)]
pub struct Mirror(BTreeMap<String, Vec<Kind>>);

/// One kind of request, with its replies.
struct Kind {
    method: String,
    query: String,
    headers: Vec<(String, Vec<u8>)>,
    body: Vec<u8>,
    /// Where the server's replies varied there are several, which are sent in turn.
    replies: Vec<Prepared>,
    sent: AtomicUsize,
}

/// A reply in the form in which it is sent.
struct Prepared {
    status: u16,
    headers: Headers,
    body: &'static [u8],
    /// For a reply to `HEAD`, the length that it stated.
    stated_length: Option<u64>,
}

impl Mirror {
    /// Makes `replies` the answers to the request with this `head` and `body`. Returns `None` if
    /// the head cannot be parsed, or there is no reply.
    pub fn add(&mut self, head: &[u8], body: Vec<u8>, replies: Vec<CopiedReply>) -> Option<()> {
        let mut slots = [httparse::EMPTY_HEADER; limits::HEADERS];
        let mut request = httparse::Request::new(&mut slots);
        request.parse(head).ok().filter(|_| !replies.is_empty())?;
        let (path, query) = request.path?.split_once('?').unwrap_or((request.path?, ""));
        let headers = request.headers.iter();
        self.0.entry(path.to_owned()).or_default().push(Kind {
            method: request.method?.to_owned(),
            query: query.to_owned(),
            headers: headers
                .map(|header| (header.name.to_owned(), header.value.to_vec()))
                .collect(),
            body,
            replies: replies.into_iter().map(Prepared::new).collect(),
            sent: AtomicUsize::new(0),
        });
        Some(())
    }
}

impl Handler for Mirror {
    fn handle(&self, request: &Request<'_>) -> Response {
        let kinds = self.0.get(request.path).map_or(&[][..], Vec::as_slice);
        let mut alike = kinds
            .iter()
            .filter(|kind| kind.method == request.method && kind.query == request.query);
        // Headers and bodies are compared only where nothing else tells two kinds apart.
        let kind = match alike.clone().nth(1) {
            None => alike.next(),
            Some(_) => alike.find(|kind| kind.has_content_of(request)),
        };
        match kind {
            Some(kind) => kind.next_reply().response(request.method == "HEAD"),
            None => Response::error(404, "no reply to this request was copied"),
        }
    }
}

impl Kind {
    fn has_content_of(&self, request: &Request<'_>) -> bool {
        // A connection's last request has this header besides the others.
        let matters = |(name, _): &(&str, &[u8])| !is_named(name, "connection");
        let own = self
            .headers
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_slice()));
        own.filter(matters).eq(request.headers().filter(matters)) && self.body == request.body
    }

    fn next_reply(&self) -> &Prepared {
        match self.replies.as_slice() {
            [only] => only,
            all => &all[self.sent.fetch_add(1, Relaxed) % all.len()],
        }
    }
}

impl Prepared {
    fn new(reply: CopiedReply) -> Self {
        let parsed = reply
            .headers
            .iter()
            .map(|(name, value)| Header { name, value })
            .collect::<Vec<_>>();
        let length = parsed
            .iter()
            .find(|header| is_named(header.name, "content-length"));
        let mut headers = Headers::passed_on(&parsed, |_| true);
        // Where the server sent neither, ours are not added.
        (headers.present.server, headers.present.date) = (true, true);
        Self {
            status: reply.status,
            headers,
            stated_length: length.and_then(|header| decimal(header.value)),
            body: reply.body.leak(),
        }
    }

    fn response(&self, is_head: bool) -> Response {
        let body = if is_head {
            Body::HeadOnly(self.stated_length)
        } else {
            Body::Fixed(self.body)
        };
        Response {
            headers: Some(Box::new(self.headers.clone())),
            ..Response::with("", body).status(self.status)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{Context, Event, MemoryBudget, Output, Protocol};

    fn reply(status: u16, headers: &[(&str, &str)], body: &str) -> CopiedReply {
        let headers = headers
            .iter()
            .map(|&(name, value)| (name.to_owned(), value.into()));
        CopiedReply {
            status,
            headers: headers.collect(),
            body: body.into(),
        }
    }

    fn ask(mirror: &Mirror, request: &str) -> String {
        static UPLOADS: MemoryBudget = MemoryBudget::new(0);
        let context = Context {
            handler: mirror,
            date: &[b'0'; 29],
            uploads: &UPLOADS,
            draining: false,
            has_events: true,
            is_secure: false,
        };
        let mut out = Output::default();
        Protocol::default().advance(Event::Data(request.as_bytes()), &mut out, &context);
        String::from_utf8(out.slices().concat()).unwrap()
    }

    #[test]
    fn a_copy_has_all_headers_but_those_of_the_connection() {
        let headers = [
            ("set-cookie", "a=b"),
            ("Connection", "keep-alive, X-Hop"),
            ("X-Hop", "1"),
            ("Transfer-Encoding", "chunked"),
        ];
        let (mut mirror, get) = (Mirror::default(), "GET /a?b HTTP/1.1\r\nHost: h\r\n\r\n");
        mirror
            .add(
                get.as_bytes(),
                Vec::new(),
                vec![reply(200, &headers, "abc")],
            )
            .unwrap();
        let head = get.replace("GET", "HEAD");
        mirror
            .add(
                head.as_bytes(),
                Vec::new(),
                vec![reply(200, &[("Content-Length", "7")], "")],
            )
            .unwrap();
        assert_eq!(
            ask(&mirror, get),
            "HTTP/1.1 200 OK\r\nContent-Length: 3\r\nset-cookie: a=b\r\n\r\nabc"
        );
        assert_eq!(
            ask(&mirror, &head),
            "HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\n"
        );
        assert!(ask(&mirror, &get.replace("?b", "?c")).starts_with("HTTP/1.1 404"));
    }

    #[test]
    fn requests_to_one_target_are_told_apart_by_their_headers_and_bodies() {
        let head =
            |more: &str| format!("POST /a HTTP/1.1\r\nHost: h\r\nContent-Length: 1\r\n{more}\r\n");
        let kinds = [("", "1"), ("", "2"), ("Accept: x\r\n", "1")];
        let mut mirror = Mirror::default();
        for (index, (header, body)) in kinds.into_iter().enumerate() {
            let replies = ["a", "b"].map(|text| reply(200, &[], &format!("{index}{text}")));
            mirror
                .add(head(header).as_bytes(), body.into(), replies.into())
                .unwrap();
        }
        for (more, text) in [("", "a"), ("Connection: close\r\n", "b"), ("", "a")] {
            for (index, (header, body)) in kinds.into_iter().enumerate() {
                let reply = ask(&mirror, &(head(&format!("{header}{more}")) + body));
                assert!(
                    reply.ends_with(&format!("\r\n\r\n{index}{text}")),
                    "{reply}"
                );
            }
        }
    }
}
