//! What the black-box suites share: child processes, restrictions on them, other people's servers,
//! certificates, and tests that may be left out.

pub mod certificates;
pub mod daemon;
mod restrictions;
mod trials;

pub use ioduel_test_process::{
    PATIENCE, Server, ioduel, ioduel_path, program, serve, set_ioduel_path, tethered, wait_until,
    wrap,
};
pub use restrictions::{block_io_uring, filter, forbid_connect, limit, unprivileged};
pub use trials::{everything_is_asked_for, leave_out, needs, slow, trial};
