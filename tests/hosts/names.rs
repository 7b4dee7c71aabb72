//! What is refused before any host is contacted. The launcher here is a script that takes notes.

use libtest_mimic::Trial;

use crate::run::{BRIEF, Run, assert_sound, cells, has, trials};

pub fn all() -> Vec<Trial> {
    trials![
        a_template_gets_the_host_and_the_workers_command,
        hostile_host_names_are_refused,
        unusable_launchers_are_refused,
    ]
}

fn a_template_gets_the_host_and_the_workers_command() {
    let (run, ioduel) = (Run::new(), crate::support::ioduel_path());
    // Login scripts print what they like, in any encoding.
    let script = "echo \"$1\" >> launched; printf 'caf\\351\\nno newline'; shift; exec \"$@\"";
    run.script("launch", script);
    let flags = format!(
        "{BRIEF} --models epoll --launcher './launch \"in {{host}}\"' --remote-ioduel '{ioduel}' \
         --server-host pod/a --load-host pod/b --server-address 127.0.0.1"
    );
    run.expect(0, &mut run.compare(&flags));
    assert_sound(cells(&run.results())[0]);
    assert_eq!(run.read("launched"), "in pod/a\nin pod/b\n");
}

fn hostile_host_names_are_refused() {
    let run = Run::new();
    run.script("launch", "touch launched");
    for name in [
        "-V", "me@-V", "a;b", "$(b)", "`b`", "a b", "a\nb", "a,b", "a'", "",
    ] {
        for flag in ["--server-host", "--load-host"] {
            let mut command = run.compare("--launcher './launch {host}' --load-host fine");
            run.expect(2, command.arg(format!("{flag}={name}")));
            has(&run.read("stderr"), "is not a host name");
            assert!(!run.path("launched").exists(), "{name}");
        }
    }
}

fn unusable_launchers_are_refused() {
    let run = Run::new();
    for (flags, code, words) in [
        ("--launcher slurm", 2, "needs an allocation"),
        ("--launcher true --load-host a", 2, "{host}"),
        (
            "--launcher './none {host}' --load-host a",
            1,
            "cannot run ./none",
        ),
    ] {
        run.expect(code, run.compare(flags).env_remove("SLURM_JOB_NODELIST"));
        has(&run.read("stderr"), words);
    }
}
