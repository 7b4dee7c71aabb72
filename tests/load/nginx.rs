//! An independent server, whose own log must agree with the generator's counts.

use std::fs;

use crate::daemon::Daemon;
use crate::support::wait_until;
use crate::{Case, cases, outcomes, run};

pub const CASES: &[Case] = cases![counts_equal_the_access_log_of_nginx];

fn counts_equal_the_access_log_of_nginx(engine: &str) {
    let directory = tempfile::tempdir().unwrap();
    let root = directory.path();
    fs::write(root.join("small"), "Hello, World!").unwrap();
    fs::write(root.join("large"), vec![b'x'; 300_000]).unwrap();
    let settings =
        "log_format sizes '$body_bytes_sent'; access_log log sizes; keepalive_requests 100;";
    let nginx = Daemon::nginx(root, settings, "");
    let address = nginx.address;

    let (mut requests, mut bytes) = (0, 0);
    for (path, flags) in [
        ("small", "-d 300ms -t 2"),
        ("small", "-n 1000 -R 5k --arrivals poisson"),
        ("small", "-n 2000 -c 2 --pipeline 16"),
        ("small", "-d 200ms --requests-per-connection 1"),
        ("large", "-d 200ms -c 8"),
        ("large", "-n 50 -m HEAD"),
        ("missing", "-n 1"),
    ] {
        let result = run(engine, &format!("{address}/{path}"), flags).measurement();
        assert_eq!(
            outcomes(&result),
            result.tally.scheduled.to_string(),
            "{flags}"
        );
        requests += result.tally.requests as usize;
        bytes += result.tally.body_bytes;
        let log = || fs::read_to_string(nginx.folder.path().join("log")).unwrap();
        wait_until("nginx has logged them all", || {
            log().matches('\n').count() >= requests
        });
        let sizes: Vec<u64> = log().lines().map(|size| size.parse().unwrap()).collect();
        assert_eq!(
            (sizes.len(), sizes.iter().sum()),
            (requests, bytes),
            "{flags}"
        );
    }
}
