//! Lines in both directions, with heartbeats. Over a cut link no end of input ever arrives.

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

/// Waits are counted in slices of this length and not on the clock, so that time for which the
/// process was stopped does not count.
pub const SLICE: Duration = Duration::from_millis(250);
const HEARTBEAT: Duration = Duration::from_secs(1);
/// After this long without a line, the other end is taken for lost.
pub const SILENCE: Duration = Duration::from_secs(10);

/// A two-way channel of text lines over a pair of pipes. Dropping it, and every
/// [`LineChannel::sender`], closes the output.
pub struct LineChannel {
    incoming: Receiver<String>,
    outgoing: Sender<String>,
}

impl LineChannel {
    pub fn new(input: impl Read + Send + 'static, mut output: impl Write + Send + 'static) -> Self {
        let ((arrived, incoming), (outgoing, queue)) = (mpsc::channel(), mpsc::channel());
        thread::spawn(move || {
            BufReader::new(input)
                .split(b'\n')
                .map_while(Result::ok)
                .try_for_each(|line| arrived.send(String::from_utf8_lossy(&line).into_owned()))
        });
        thread::spawn(move || -> std::io::Result<()> {
            loop {
                let line = match queue.recv_timeout(HEARTBEAT) {
                    Ok(line) => line,
                    Err(RecvTimeoutError::Timeout) => String::new(),
                    Err(RecvTimeoutError::Disconnected) => return Ok(()),
                };
                output.write_all((line + "\n").as_bytes())?;
                output.flush()?;
            }
        });
        Self { incoming, outgoing }
    }

    pub fn sender(&self) -> Sender<String> {
        self.outgoing.clone()
    }

    /// An empty line is a heartbeat. Time for which this process was stopped does not count, since
    /// the other end was most likely stopped with it.
    pub fn receive(&self, patience: Duration) -> Result<String, RecvTimeoutError> {
        let slices = patience.div_duration_f64(SLICE).ceil() as u32;
        let mut tries = (0..slices).map(|_| self.incoming.recv_timeout(SLICE));
        tries
            .find(|line| *line != Err(RecvTimeoutError::Timeout))
            .unwrap_or(Err(RecvTimeoutError::Timeout))
    }
}
