//! What a thread connects before the clock starts.

use std::net::TcpStream;
use std::time::{Duration, Instant};
use std::{io, mem};

use anyhow::{Context, Result, bail, ensure};
use ioduel_results::Tls;
use socket2::Socket;

use super::blocking::{BlockingClient, TimedOut};
use super::client::SubscriberState;
use super::dial::{BATCH, PATIENCE};
use super::fetch::{exchange, stored};
use super::load_thread::LoadThread;
use super::{MILLISECOND, Request, nanos};

/// A slow subscriber's receive buffer, which the kernel doubles.
const SLOW_RECEIVE_BUFFER: usize = 4096;
/// Linux sizes the server's send buffer by the segment size: to 45 KiB for this one, and to 2.5 MiB
/// for the usual one of loopback.
const SLOW_SEGMENT_SIZE: u32 = 536;
/// Twice what fills those two buffers, and far less than a server keeps for a subscriber that is behind.
const FILLER_EVENTS: usize = 8;
const FILLER_EVENT_BYTES: usize = 16 << 10;
/// Some servers, Node's among them, send the head of a stream only with its first event. After this
/// long without one, an event is published to draw it out.
const HEAD_DELAY: Duration = Duration::from_millis(200);

impl LoadThread {
    /// Makes one handshake, so that a TLS failure is found before the run, and returns what it agreed
    /// on. That is `None` without TLS, or if the server is too busy to answer.
    pub fn try_handshake(&mut self) -> Result<Option<Tls>> {
        let Some(connector) = self.connector.as_deref() else {
            return Ok(None);
        };
        let probe = vec![self.dialer.socket()?];
        let Some(socket) = self.dialer.connect(probe)?.pop() else {
            return Ok(None);
        };
        socket.set_nonblocking(false)?;
        let deadline = Instant::now() + self.spec.timeout;
        match BlockingClient::new(&socket.into(), Some(connector), deadline) {
            Err(error) if error.is::<TimedOut>() => Ok(None),
            peer => Ok(peer?.negotiated().map(stored)),
        }
    }

    /// Connects the subscribers that read the head of their stream, and then nothing.
    pub fn connect_slow_subscribers(&mut self) -> Result<()> {
        let (request, mut sends_heads) = (self.spec.subscription(), true);
        for _ in 0..self.share.of(self.spec.slow_subscribers as u64) {
            let socket = self.dialer.socket()?;
            socket.set_recv_buffer_size(SLOW_RECEIVE_BUFFER)?;
            socket.set_tcp_mss(SLOW_SEGMENT_SIZE)?;
            let socket = self.dialer.connect(vec![socket])?.pop();
            let socket = socket.context("a slow subscriber could not connect")?;
            let socket = self.talk(socket, PATIENCE, |peer| {
                peer.write(&request)?;
                match sends_heads.then(|| peer.read()).transpose() {
                    Err(error) if error.is::<TimedOut>() => sends_heads = false,
                    head => _ = head?,
                }
                Ok(())
            });
            self.slow.push(socket?);
        }
        Ok(())
    }

    /// Publishes until the server's sends to the slow subscribers block. A turn's own events are too
    /// few for that. The first thread does it for all.
    pub fn fill_slow_subscribers(&mut self) -> Result<()> {
        if self.share.index > 0 || self.spec.slow_subscribers == 0 {
            return Ok(());
        }
        let filled =
            (0..FILLER_EVENTS).try_for_each(|_| self.publish_unstamped(FILLER_EVENT_BYTES));
        filled.context("cannot fill the slow subscribers' sockets")
    }

    /// Opens all the other connections. Those that the server does not take in time are left for the
    /// turn to open, but every subscriber must be listening.
    pub fn connect(&mut self) -> Result<()> {
        self.connect_idle()?;
        if self.spec.connects_per_request() {
            // A missing server should still be found out before the run.
            let probe = vec![self.dialer.socket()?];
            self.dialer.connect(probe)?;
        }
        for ids in self.client.unopened().chunks(BATCH) {
            let sockets = ids.iter().map(|_| self.dialer.socket());
            let sockets = sockets.collect::<io::Result<_>>()?;
            let connected = self.dialer.connect(sockets)?;
            let stalled = connected.len() < ids.len();
            for (&id, socket) in ids.iter().zip(connected) {
                self.wire.adopt(id, socket)?;
                self.client.adopt(id, self.clock.now());
            }
            if stalled || !self.await_handshakes_and_heads()? {
                break;
            }
        }
        self.check_subscribers()?;
        self.settle()?;
        self.client.discard_deliveries();
        Ok(())
    }

    /// Waits for the TLS handshakes, and for the heads of the subscribers' streams. Returns whether
    /// all came in time.
    fn await_handshakes_and_heads(&mut self) -> Result<bool> {
        let patience = match self.spec.subscribers {
            0 => PATIENCE,
            _ => PATIENCE.max(self.spec.timeout),
        };
        let deadline = self.clock.now() + nanos(patience);
        let mut next_publish = self.clock.now() + nanos(HEAD_DELAY);
        loop {
            let is_subscribing = |state| state == SubscriberState::Subscribing;
            let lacks_heads = self.client.subscriber_states().any(is_subscribing);
            if !lacks_heads && (self.connector.is_none() || self.client.handshaking() == 0) {
                return Ok(true);
            }
            if self.clock.now() > deadline {
                return Ok(false);
            }
            self.wire.poll(&mut self.client, 10 * MILLISECOND)?;
            if lacks_heads && self.clock.now() > next_publish {
                // If this fails, the missing heads are the better thing to report.
                let _ = self.publish_unstamped(1);
                next_publish = self.clock.now() + nanos(HEAD_DELAY);
                self.settle()?;
            }
        }
    }

    fn check_subscribers(&self) -> Result<()> {
        let (wanted, mut listening) = (self.share.of(self.spec.subscribers as u64), 0);
        for state in self.client.subscriber_states() {
            match state {
                SubscriberState::Refused(status) => bail!("GET /events gets status {status}"),
                state => listening += u64::from(state == SubscriberState::Listening),
            }
        }
        ensure!(
            listening == wanted,
            "only {listening} of {wanted} subscribers got an answer to GET /events; the server may be \
             out of connections, or a proxy may be buffering the stream, as nginx does unless the \
             server sends `X-Accel-Buffering: no`"
        );
        Ok(())
    }

    /// Publishes an event of this many bytes on a connection of its own. It has no stamp, so it is no
    /// delivery. Nothing is sent if the load itself publishes nothing.
    fn publish_unstamped(&mut self, bytes: usize) -> Result<()> {
        let Some(publish) = self.spec.mix.iter().find(|request| request.publishes()) else {
            return Ok(());
        };
        let mut request = Request {
            body: vec![b'-'; bytes],
            ..publish.clone()
        };
        request
            .headers
            .retain(|header| !header.to_ascii_lowercase().starts_with("content-length"));
        let request = request.encode(&self.spec.host, true);
        let socket = vec![self.dialer.socket()?];
        let socket = self
            .dialer
            .connect(socket)?
            .pop()
            .context("the server takes no connection")?;
        self.talk(socket, self.spec.timeout, |peer| {
            exchange(peer, &request, false).map(drop)
        })?;
        Ok(())
    }

    fn connect_idle(&mut self) -> io::Result<()> {
        let request = &self.spec.mix[0];
        let bytes = self
            .spec
            .use_idle
            .then(|| request.encode(&self.spec.host, false));
        let use_once = |peer: &mut BlockingClient<'_>| match &bytes {
            Some(bytes) => exchange(peer, bytes, request.is_head()).map(drop),
            None => Ok(()),
        };
        let mut sockets = mem::take(&mut self.unconnected).into_iter();
        while sockets.len() > 0 {
            let batch: Vec<_> = sockets.by_ref().take(BATCH).collect();
            let goal = self.idle.len() + batch.len();
            for mut socket in self.dialer.connect(batch)? {
                if bytes.is_some() || self.connector.is_some() {
                    let Ok(used) = self.talk(socket, PATIENCE, use_once) else {
                        break;
                    };
                    socket = used;
                }
                self.idle.push(socket);
            }
            if self.idle.len() < goal {
                break;
            }
        }
        Ok(())
    }

    /// On a socket that never enters the engine, makes any handshake and then runs `exchange`, all
    /// within `timeout`. Returns the socket, still open.
    fn talk(
        &self,
        socket: Socket,
        timeout: Duration,
        exchange: impl FnOnce(&mut BlockingClient<'_>) -> Result<()>,
    ) -> Result<Socket> {
        socket.set_nonblocking(false)?;
        let (stream, deadline) = (TcpStream::from(socket), Instant::now() + timeout);
        exchange(&mut BlockingClient::new(
            &stream,
            self.connector.as_deref(),
            deadline,
        )?)?;
        Ok(stream.into())
    }
}
