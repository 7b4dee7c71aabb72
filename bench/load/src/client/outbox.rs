//! A connection's own buffer, for bytes that no other connection sends.

/// Bytes to send that are not in the shared script. The engine owns the buffer while it sends them.
#[derive(Debug, Default)]
pub struct OwnedBuffer {
    pub(super) bytes: Vec<u8>,
    pub(super) sent: usize,
}

impl OwnedBuffer {
    #[inline]
    pub fn unsent(&self) -> &[u8] {
        &self.bytes[self.sent..]
    }
}

/// The send state of a connection whose requests are encrypted or stamped before they are sent.
pub struct Outbox {
    /// The connection's buffer; `None` while the engine has it.
    pub(super) owned: Option<Box<OwnedBuffer>>,
    /// True from when the buffer is given to the engine until all of it has been sent.
    pub(super) is_sending: bool,
    /// With `--connect-only`: writing is to be shut down, once all has been sent.
    pub is_closing: bool,
}

impl Outbox {
    pub fn new() -> Box<Self> {
        Box::new(Self {
            owned: Some(Box::default()),
            is_sending: false,
            is_closing: false,
        })
    }
}
