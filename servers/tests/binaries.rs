//! Each `ioduel-MODEL` serves as its own model, and all take the same flags.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

const FLAGS: &str = "--listen 127.0.0.1:0 --workers 2 --root . --backlog 1.5k \
                     --idle-timeout 10s --header-timeout 10s --cpus";

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn first_line(output: impl Read) -> String {
    let mut line = String::new();
    BufReader::new(output).read_line(&mut line).unwrap();
    line
}

fn serves(model: &str, binary: &str) {
    // The refusal of an option names the model that the binary stands for.
    let refusal = Command::new(binary).arg("sideways=on").output().unwrap();
    assert!(
        first_line(&*refusal.stderr).contains(&format!("model {model}:")),
        "{refusal:?}"
    );

    let mut command = Command::new(binary);
    command
        .args(FLAGS.split(' '))
        .arg(rustix::thread::sched_getcpu().to_string());
    let mut server = Running(
        command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let ready = first_line(server.0.stdout.as_mut().unwrap());
    let words = first_line(server.0.stderr.as_mut().unwrap());
    if words.contains("unavailable") && std::env::var_os("IODUEL_TEST_ALL").is_none() {
        // Not `eprintln!`, which the test harness would swallow.
        let _ = write!(std::io::stderr(), "leaving out ioduel-{model}: {words}");
        return;
    }
    let address = ready
        .trim_end()
        .strip_prefix("listening on http://")
        .expect(&words);

    let mut stream = TcpStream::connect(address).unwrap();
    stream
        .set_read_timeout(Some(Duration::from_secs(20)))
        .unwrap();
    stream
        .write_all(b"GET /files/Cargo.toml HTTP/1.0\r\n\r\n")
        .unwrap();
    let reply = std::io::read_to_string(stream).unwrap();
    assert!(reply.ends_with(include_str!("../Cargo.toml")), "{reply}");
}

macro_rules! binaries {
    ($($(#[$feature:meta])? $test:ident: $model:literal,)*) => {$(
        $(#[$feature])?
        #[test]
        fn $test() {
            serves($model, env!(concat!("CARGO_BIN_EXE_ioduel-", $model)));
        }
    )*};
}

binaries! {
    #[cfg(feature = "tokio")] tokio_serves: "tokio",
    #[cfg(feature = "tokio")] tokio_local_serves: "tokio-local",
    #[cfg(feature = "tokio-uring")] tokio_uring_serves: "tokio-uring",
    #[cfg(feature = "glommio")] glommio_serves: "glommio",
    #[cfg(feature = "monoio")] monoio_serves: "monoio",
    #[cfg(feature = "monoio")] monoio_epoll_serves: "monoio-epoll",
    #[cfg(feature = "compio")] compio_serves: "compio",
    #[cfg(feature = "compio")] compio_epoll_serves: "compio-epoll",
    epoll_serves: "epoll",
    poll_serves: "poll",
    select_serves: "select",
    uring_serves: "uring",
    threads_serves: "threads",
    prefork_serves: "prefork",
}
