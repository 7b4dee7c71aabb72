//! An upstream's answer.

use bytes::Bytes;

use crate::handler::{Body, Response};
use crate::headers::Headers;

/// An upstream's whole reply. It converts into the [`Response`] that passes it on.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    /// The status, from 200 to 599.
    pub status: u16,
    /// The content, of at most 16 MiB.
    pub body: Bytes,
    pub(super) headers: Box<Headers>,
    /// For `HEAD`: the length that the body would have had, if the upstream said.
    pub(super) head_only_length: Option<Option<u64>>,
}

impl Reply {
    /// The value of the first header of this name, in any case.
    pub fn header(&self, name: &str) -> Option<&[u8]> {
        let mut headers = self.headers();
        let found = headers.find(|header| header.0.eq_ignore_ascii_case(name));
        found.map(|header| header.1)
    }

    /// The end-to-end headers: all but `Content-Length` and those of the connection.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.headers.iter()
    }
}

impl From<Reply> for Response {
    fn from(reply: Reply) -> Self {
        let body = match reply.head_only_length {
            Some(length) if reply.body.is_empty() => Body::HeadOnly(length),
            _ => Body::Memory(reply.body),
        };
        Self {
            headers: Some(reply.headers),
            ..Self::with("", body).status(reply.status)
        }
    }
}
