//! One thread's side of the conversation, with no I/O and no clock.
//!
//! The caller loops: [`Client::tick`], carry out the [`Command`]s, wait until
//! [`Client::wake`], and report what happened (`events.rs`). It carries out the commands
//! after every report too, so the client never hears from a socket that it has closed.
//! Every request scheduled ends as one reply or one error before its turn is over.

mod current_turn;
mod deliveries;
mod events;
mod failures;
mod outbox;
mod slot;
mod state;
mod subscriber;
mod tallies;
#[cfg(test)]
mod tests;
mod tls;
mod transmit;

pub use outbox::OwnedBuffer;
pub use state::{Client, Command};
pub use subscriber::SubscriberState;
pub use tallies::Account;
