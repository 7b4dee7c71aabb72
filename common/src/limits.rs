//! What a request may ask for. Input past a limit is refused as soon as it shows.

/// Bytes in a request target (414).
pub const TARGET: usize = 8 * 1024;
/// Bytes in a request head, or in the trailers (431).
pub const HEAD: usize = 16 * 1024;
/// Header fields in a request (431).
pub const HEADERS: usize = 100;
/// Bytes in a request body (413), and in an upstream's reply (502).
pub const BODY: usize = 16 * 1024 * 1024;
/// Bytes in a chunk's size line, extensions included (400).
pub const CHUNK_LINE: usize = 1024;
/// `N` in `/bytes/N` (400).
pub const BYTES: u64 = 1 << 30;
/// `MICROS` in `/work/MICROS` (400).
pub const WORK_MICROS: u64 = 1_000_000;
/// `MILLIS` in `/sleep/MILLIS`, and the same time when written as `/sleep/200us` (400).
pub const SLEEP_MILLIS: u64 = 60_000;
/// `N` in `/api?calls=N` (400).
pub const CALLS: u64 = 64;
/// Blocks in one `/blocks` request (400).
pub const BLOCKS: u64 = 256;
/// Bytes in those blocks together, and in one `Io::read_at` (400).
pub const BLOCK_BYTES: u64 = 16 * 1024 * 1024;
/// Bytes in a published event, with `data: ` before each line (413).
pub const EVENT: usize = 1024 * 1024;
