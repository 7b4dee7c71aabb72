//! A request, as a handler is given it.

use bytes::Bytes;

/// A complete request, borrowed from the bytes that were read.
pub struct Request<'a> {
    pub method: &'a str,
    /// The target up to any `?`, still percent-encoded.
    pub path: &'a str,
    /// The target after the `?`, still percent-encoded.
    pub query: &'a str,
    pub body: &'a [u8],
    /// The same bytes as `body`, if they were collected from several reads.
    pub(crate) collected: Option<&'a Bytes>,
    pub(crate) headers: &'a [httparse::Header<'a>],
    pub(crate) is_http11: bool,
}

impl<'a> Request<'a> {
    /// The body, to keep. A collected one is shared, since no limit on memory would count a copy.
    pub(crate) fn owned_body(&self) -> Bytes {
        (self.collected.cloned()).unwrap_or_else(|| Bytes::copy_from_slice(self.body))
    }

    /// The value of the first header of this name, in any case.
    #[inline]
    pub fn header(&self, name: &str) -> Option<&'a [u8]> {
        let mut headers = self.headers.iter();
        headers
            .find(|header| header.name.eq_ignore_ascii_case(name))
            .map(|header| header.value)
    }

    /// Every header's name and value, in the order that they came.
    pub fn headers(&self) -> impl Iterator<Item = (&'a str, &'a [u8])> + use<'a> {
        let headers = self.headers.iter();
        headers.map(|header| (header.name, header.value))
    }
}
