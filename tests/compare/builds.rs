//! Another build of ioduel as an entry.

use crate::{ioduel, support, trials};

trials![a_build_that_lacks_a_flag_is_told_so];

fn a_build_that_lacks_a_flag_is_told_so() {
    // Given `--root`, it passes on a flag that no build has.
    let script = format!(
        "#!/bin/sh\nexec '{}' $(echo \"$@\" | sed s/--root/--missing/)",
        support::ioduel_path()
    );
    let folder = tempfile::tempdir().unwrap();
    let old = folder.path().join("old");
    // Written by a child: another test's fork could hold our own descriptor, and make the file busy.
    let mut shell = std::process::Command::new("sh");
    shell.args(["-ec", r#"printf %s "$0" >"$1"; chmod +x "$1""#, &script]);
    assert!(shell.arg(&old).status().unwrap().success());
    let line = format!(
        "compare --models epoll@{} -c 1 -n 5 --rounds 1 --warmup 0",
        old.display()
    );
    ioduel(&line, &[]).exits(0);
    ioduel(&format!("{line} --root ."), &[])
        .exits(1)
        .says("unexpected argument '--missing'");
}
