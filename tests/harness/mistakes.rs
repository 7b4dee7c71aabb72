//! An ordinary mistake with an external is named, together with what to type next.

use libtest_mimic::Trial;

use crate::run::{BRIEF, Run, has};
use crate::{mock, support};

pub fn all() -> Vec<Trial> {
    let stack_trace = "--external 'mine=echo Error: no database; for n in 1 2 3 4 5 6 7 8 9; do echo \"    at frame $n\"; done; echo Node.js; exit 1'";
    let plain = mock::external("plain");
    let cases = [
        (
            "a_port_of_its_own",
            mock::external("own-port"),
            1,
            "pass it {port} or $PORT",
        ),
        ("http_2", mock::external("http2"), 1, "only HTTP/2"),
        ("an_upgrade", mock::external("upgrades"), 1, "status 101"),
        (
            "a_missing_login",
            mock::external("login"),
            1,
            "or a --setup command",
        ),
        (
            "a_missing_login_in_a_mirror",
            mock::external("login") + " --mirror login",
            1,
            "or a --setup command",
        ),
        (
            "an_error_in_a_mirror",
            mock::external("fails") + " --mirror fails",
            1,
            "nothing to mirror",
        ),
        (
            "a_stack_trace",
            stack_trace.to_owned(),
            1,
            "Error: no database | Node.js",
        ),
        (
            "a_failed_setup",
            format!("{plain} --setup 'echo no such user >&2; exit 5'"),
            1,
            "status 5; the end of its output: no such user",
        ),
        (
            "a_path_in_a_url",
            "--external mine=http://127.0.0.1:1/orders".to_owned(),
            2,
            "the path with --path",
        ),
        (
            "a_pid_for_a_command",
            format!("{plain} --pid plain=1"),
            2,
            "given by its URL",
        ),
        (
            "a_gate_on_a_mirror",
            format!("{plain} --mirror plain --fail-over 5"),
            2,
            "takes no --fail-over",
        ),
    ];
    let trial = |(name, flags, code, words): (&str, String, i32, &'static str)| {
        support::trial(format!("{name}_is_named"), move || {
            let run = Run::new();
            run.expect(code, &mut run.compare(&format!("{BRIEF} {flags}")));
            has(&run.read("stderr"), words);
        })
    };
    cases.into_iter().map(trial).collect()
}
