//! `--syscall-tax`: makes each system call slower, with a seccomp filter that only multiplies.
//!
//! It models only the cost of entering the kernel. A real mitigation also costs cache and predictor state.

use std::io;
use std::time::Duration;

use libc::{BPF_ABS, BPF_ALU, BPF_K, BPF_LD, BPF_MUL, BPF_RET, BPF_W, sock_filter, sock_fprog};
use serde::{Deserialize, Serialize};

use super::overheads::{on_cpu, syscall_nanos};

/// The kernel takes 4,096 instructions in a filter, and 32,768 in all of a thread's.
const STEPS_PER_FILTER: u32 = 4000;
const MAX_STEPS: u32 = 30_000;

/// A calibrated `--syscall-tax`: the length of its seccomp filter, and what that costs.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct SyscallTax {
    /// Multiplications for each call.
    pub steps: u32,
    /// The time that the multiplications added to an empty system call.
    pub nanos: f64,
}

/// Finds the steps that cost about `wanted` on `cpu`.
pub fn calibrate(wanted: Duration, cpu: usize) -> io::Result<SyscallTax> {
    // A filter cannot be taken off, so each try has a thread of its own.
    let try_with = |steps| {
        on_cpu(cpu, || {
            let untaxed = syscall_nanos();
            impose(steps)?;
            Ok(SyscallTax {
                steps,
                nanos: (syscall_nanos() - untaxed).max(0.0),
            })
        })
    };
    if wanted.is_zero() {
        return Ok(SyscallTax::default());
    }
    (0..3).try_fold(try_with(1000)?, |SyscallTax { steps, nanos }, _| {
        let scaled = f64::from(steps) * wanted.as_nanos() as f64 / nanos;
        try_with((scaled as u32).clamp(1, MAX_STEPS))
    })
}

/// Installs filters of `steps` multiplications on the calling thread, and on all that it starts
/// from now on.
pub fn impose(steps: u32) -> io::Result<()> {
    let instruction = |code: u32, k| sock_filter {
        code: code as u16,
        jt: 0,
        jf: 0,
        k,
    };
    for done in (0..steps).step_by(STEPS_PER_FILTER as usize) {
        // The kernel caches the outcome of a filter that reads no argument, and never runs it.
        let argument = std::mem::offset_of!(libc::seccomp_data, args) as u32;
        let mut filter = vec![instruction(BPF_LD | BPF_W | BPF_ABS, argument)];
        let multiply = instruction(BPF_ALU | BPF_MUL | BPF_K, 0x5bd1_e995);
        filter.extend((done..steps.min(done + STEPS_PER_FILTER)).map(|_| multiply));
        filter.push(instruction(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW));
        let program = sock_fprog {
            len: filter.len() as u16,
            filter: filter.as_mut_ptr(),
        };
        rustix::thread::set_no_new_privs(true)?;
        // Without the flag, older kernels would also turn off speculation for the process.
        let (mode, flags) = (
            libc::SECCOMP_SET_MODE_FILTER,
            libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW,
        );
        // SAFETY: the kernel only copies the program, which is alive and of the stated length.
        if unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) } != 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}
