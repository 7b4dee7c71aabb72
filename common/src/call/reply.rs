//! An upstream's answer.

use bytes::Bytes;

use crate::headers::Headers;

/// An upstream's whole reply. It converts into the [`Response`](crate::Response) that passes it on.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    /// The status, from 200 to 599.
    pub status: u16,
    /// The content, of at most 16 MiB.
    pub body: Bytes,
    pub(crate) headers: Box<Headers>,
    /// For `HEAD`: the length that the body would have had, if the upstream said.
    pub(crate) head_only_length: Option<Option<u64>>,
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
