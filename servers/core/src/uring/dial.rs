//! Links whose sockets are still connecting.

use std::io;

use ioduel_sys::ring::Ticket;
use slab::Slab;

use super::ops::{Ops, Socket};
use crate::upstream::Link;

#[derive(Default)]
pub(super) struct Dialing(Slab<(Box<Link>, Option<Ticket>)>);

impl Dialing {
    /// The link's bell wakes its key here, plus `first_key`.
    pub fn start(&mut self, ops: &mut Ops, mut link: Link, first_key: usize) {
        if !link.needs_socket() {
            return;
        }
        let (upstream, entry) = (link.upstream(), self.0.vacant_entry());
        match upstream.socket(false) {
            Ok(socket) => {
                let ticket = ops.connect(entry.key(), socket.into(), upstream.address.into());
                link.ear.listen_as_key(first_key + entry.key());
                entry.insert((Box::new(link), Some(ticket)));
            }
            Err(error) => link.fail_to_connect(error),
        }
    }

    /// Cancels the connect, if its call is over.
    pub fn wake(&mut self, ops: &mut Ops, key: usize) {
        if let Some((link, ticket)) = self.0.get_mut(key)
            && !link.needs_socket()
            && let Some(ticket) = ticket.take()
        {
            ops.cancel_quietly(ticket);
        }
    }

    pub fn finish(
        &mut self,
        key: usize,
        socket: io::Result<Socket>,
    ) -> Option<(Box<Link>, Socket)> {
        let (mut link, _) = self.0.remove(key);
        match socket {
            Ok(socket) => return Some((link, socket)),
            Err(error) => link.fail_to_connect(error),
        }
        None
    }
}
