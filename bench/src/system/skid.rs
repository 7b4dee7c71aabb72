//! Gives the kernel back the samples that a timer could not take there.
//!
//! The kernel enters and leaves a system call with interrupts off, so a sample that falls due then
//! is taken at the first user instruction after the call. Left there, it would blame a runtime for
//! the very cost that io_uring saves: 7% of an epoll loop's time.

use std::collections::HashSet;

const KERNEL: &str = "([kernel.kallsyms])";
/// The outermost kernel frame of a system call, on x86-64 and on arm64.
const ENTRIES: [&str; 2] = [" entry_SYSCALL", " el0t_64_sync"];

/// Takes and returns the text of `perf script`: each sample is a heading, its frames from the
/// innermost out, and an empty line. Where calls return to is learnt from the samples inside them.
pub fn correct(script: &str) -> String {
    let neighbours = || script.lines().zip(script.lines().skip(1));
    let returns: HashSet<&str> = neighbours()
        .filter(|(inner, outer)| {
            ENTRIES.iter().any(|entry| inner.contains(entry)) && !outer.ends_with(KERNEL)
        })
        .map(|(_, caller)| caller)
        .collect();
    let mut corrected = String::new();
    for (line, next) in neighbours() {
        corrected.extend([line, "\n"]);
        if !line.starts_with('\t') && next.starts_with('\t') && returns.contains(next) {
            corrected.extend(["\t0 syscall_return ", KERNEL, "\n"]);
        }
    }
    corrected + "\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_sample_at_the_return_from_a_system_call_moves_to_the_kernel() {
        let sample = |frames: &[&str]| format!("worker 1/1 1.0: cpu-clock:\n{}\n", frames.concat());
        let (after_call, elsewhere) = ("\t7b serve (/bin/a)\n", "\t90 serve (/bin/a)\n");
        let script = |prefix: &str| {
            [
                sample(&[prefix, after_call]),
                sample(&["\tf1 entry_SYSCALL_64 ([kernel.kallsyms])\n", after_call]),
                sample(&["\tf2 asm_sysvec_ipi ([kernel.kallsyms])\n", elsewhere]),
                sample(&[elsewhere]),
            ]
            .concat()
        };
        assert_eq!(
            correct(&script("")),
            script("\t0 syscall_return ([kernel.kallsyms])\n")
        );
    }
}
