//! What a thread connects before the clock starts.

use std::net::TcpStream;
use std::time::Instant;
use std::{io, mem};

use anyhow::{Result, bail};
use ioduel_results::Tls;
use socket2::Socket;

use super::blocking::{Blocking, TimedOut};
use super::client::Subscription;
use super::dial::{BATCH, PATIENCE};
use super::fetch::{exchange, stored};
use super::load_thread::LoadThread;
use super::{MILLISECOND, nanos};

/// What a slow subscriber's socket takes before it is full.
const SLOW_BUFFER: usize = 4096;

impl LoadThread {
    /// Connections that the server does not take in time are left for the turn to open. Subscribers
    /// cannot be. Returns what TLS came to.
    pub fn connect(&mut self) -> Result<Option<Tls>> {
        let tls = self.try_handshake()?;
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
            if stalled || !self.await_greetings()? {
                break;
            }
        }
        self.check_subscribers()?;
        self.connect_slow()?;
        self.settle()?;
        Ok(tls)
    }

    /// Makes one handshake, so that what is wrong with them is found out before the run. `None`
    /// without TLS, or if the server is too busy to tell.
    fn try_handshake(&mut self) -> Result<Option<Tls>> {
        let Some(connector) = self.connector.as_deref() else {
            return Ok(None);
        };
        let probe = vec![self.dialer.socket()?];
        let Some(socket) = self.dialer.connect(probe)?.pop() else {
            return Ok(None);
        };
        socket.set_nonblocking(false)?;
        let deadline = Instant::now() + self.spec.timeout;
        match Blocking::new(&socket.into(), Some(connector), deadline) {
            Err(error) if error.is::<TimedOut>() => Ok(None),
            peer => Ok(peer?.negotiated().map(stored)),
        }
    }

    /// Waits for the handshakes, and for the heads of subscriptions. Returns whether all came in time.
    fn await_greetings(&mut self) -> io::Result<bool> {
        let patience = match self.spec.subscribers {
            0 => PATIENCE,
            _ => PATIENCE.max(self.spec.timeout),
        };
        let deadline = self.clock.now() + nanos(patience);
        while self.connector.is_some() && self.client.handshaking() > 0
            || self
                .client
                .subscriptions()
                .any(|state| state == Subscription::Asking)
        {
            if self.clock.now() > deadline {
                return Ok(false);
            }
            self.wire.poll(&mut self.client, 10 * MILLISECOND)?;
        }
        Ok(true)
    }

    fn check_subscribers(&self) -> Result<()> {
        let (wanted, mut listening) = (self.share.of(self.spec.subscribers as u64), 0);
        for state in self.client.subscriptions() {
            match state {
                Subscription::Ended(Some(status)) => bail!("GET /events gets status {status}"),
                state => listening += u64::from(state == Subscription::Listening),
            }
        }
        if listening < wanted {
            bail!("only {listening} of {wanted} subscribers got an answer to GET /events");
        }
        Ok(())
    }

    /// They read the reply's head, and then nothing.
    fn connect_slow(&mut self) -> Result<()> {
        for _ in 0..self.share.of(self.spec.slow_subscribers as u64) {
            let socket = self.dialer.socket()?;
            socket.set_recv_buffer_size(SLOW_BUFFER)?;
            let Some(socket) = self.dialer.connect(vec![socket])?.pop() else {
                bail!("a slow subscriber could not connect");
            };
            let request = self.spec.subscription();
            let socket = self.greet(socket, |peer| {
                peer.write(&request).and_then(|()| peer.read().map(drop))
            });
            self.slow.push(socket?);
        }
        Ok(())
    }

    fn connect_idle(&mut self) -> io::Result<()> {
        let request = &self.spec.mix[0];
        let bytes = self
            .spec
            .use_idle
            .then(|| request.encode(&self.spec.host, false));
        let use_once = |peer: &mut Blocking<'_>| match &bytes {
            Some(bytes) => exchange(peer, bytes, request.is_head()).map(drop),
            None => Ok(()),
        };
        let mut sockets = mem::take(&mut self.unconnected).into_iter();
        while sockets.len() > 0 {
            let batch: Vec<_> = sockets.by_ref().take(BATCH).collect();
            let goal = self.idle.len() + batch.len();
            for mut socket in self.dialer.connect(batch)? {
                if bytes.is_some() || self.connector.is_some() {
                    let Ok(used) = self.greet(socket, use_once) else {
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

    /// Makes any handshake on a socket that never enters the engine, and then does `talk`.
    fn greet(
        &self,
        socket: Socket,
        talk: impl FnOnce(&mut Blocking<'_>) -> Result<()>,
    ) -> Result<Socket> {
        socket.set_nonblocking(false)?;
        let (stream, deadline) = (TcpStream::from(socket), Instant::now() + PATIENCE);
        talk(&mut Blocking::new(
            &stream,
            self.connector.as_deref(),
            deadline,
        )?)?;
        Ok(stream.into())
    }
}
