//! Starting, stopping and dying.

use std::net::{SocketAddr, TcpStream};
use std::process::Command;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use socket2::{Domain, Socket, Type};

use crate::check::{ACCEPTING, Check, check};
use crate::client::{Client, echo, get};
use crate::model::Model;
use crate::root::{LARGE, SMALL};
use crate::support::{Server, wait_until};
use crate::trace::Traced;
use crate::{observe, programs};

pub const CHECKS: &[Check] = &[
    check!(a_signal_finishes_the_replies_in_progress, per: Model, options: ACCEPTING),
    check!(a_stalled_client_cannot_hold_up_the_exit, per: Loop, ability: Some("files")),
    check!(a_second_signal_ends_it_at_once, per: Loop),
    check!(a_port_in_use_is_an_error, per: Nothing, alone: true, options: &["accept"]),
    check!(a_restart_gets_the_same_port, per: Nothing),
    check!(it_starts_though_it_keeps_losing_its_core, per: Model, only: Model::uses_io_uring, needs: &["strace"]),
    check!(a_program_names_itself_in_its_usage, per: Nothing, only: |model| !programs::is_foreign(&model.name)),
    check!(a_bad_option_is_refused, per: Model),
    check!(it_takes_every_flag, per: Model, ability: Some("files")),
    check!(a_dead_child_ends_the_process, per: Model, only: |model| model.name == "prefork"),
    check!(a_killed_server_leaves_nothing_listening, per: Model),
];

fn a_signal_finishes_the_replies_in_progress(model: &Model) {
    for signal in [Signal::TERM, Signal::INT] {
        let mut server = model.start(&[]);
        let [mut idle, mut sleeper, mut reader, mut uploader] = [(); 4].map(|()| {
            let mut client = Client::connect(&server);
            client.hello();
            client
        });
        // The reply to each first request shows that the server has the second.
        let upload = [get("/plaintext"), echo(b"late")].concat();
        uploader.send(&upload[..upload.len() - 2]).reply();
        sleeper
            .send(&[get("/plaintext"), get("/sleep/200")].concat())
            .reply();
        let length = reader.send(&get("/bytes/20000000")).head().length();
        // Ctrl-C reaches the whole process group, and a service manager may do the same.
        let processes = observe::processes(&server);
        let targets = if signal == Signal::INT {
            &processes
        } else {
            &processes[..1]
        };
        for &pid in targets {
            // An idle child may have been told, and have gone, already.
            let _ = kill_process(Pid::from_raw(pid as i32).unwrap(), signal);
        }
        wait_until("newcomers are refused", || {
            TcpStream::connect(server.address).is_err()
        });
        assert_eq!(sleeper.reply().status, 200);
        uploader.send(b"te").reply().is(b"late");
        reader.read(length);
        drop((uploader, sleeper));
        reader.ends();
        idle.ends();
        assert_eq!(server.wait().code(), Some(0));
    }
}

fn a_stalled_client_cannot_hold_up_the_exit(model: &Model) {
    let mut server = model.start(&[]);
    let mut client = Client::connect(&server);
    client.send(&get("/files/large")).head();
    let start = Instant::now();
    server.signal(Signal::TERM);
    assert_eq!(server.wait().code(), Some(0));
    assert!(start.elapsed() < Duration::from_secs(10));
    assert!(LARGE.starts_with(&client.rest()));
}

fn a_second_signal_ends_it_at_once(model: &Model) {
    let mut server = model.start(&[]);
    let mut client = Client::connect(&server);
    client
        .send(&[get("/plaintext"), get("/sleep/3500")].concat())
        .reply();
    server.signal(Signal::INT);
    server.signal(Signal::TERM);
    assert_eq!(server.wait().code(), Some(0));
    assert_eq!(client.rest(), b"");
}

fn listening_on(model: &Model, address: SocketAddr) -> Command {
    let mut command = programs::command(&model.spec());
    command.args(["--workers", "2", "--listen", &address.to_string()]);
    command
}

fn a_port_in_use_is_an_error(model: &Model) {
    let holder = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    holder.set_reuse_address(true).unwrap();
    holder.set_reuse_port(true).unwrap();
    holder
        .bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into())
        .unwrap();
    holder.listen(1).unwrap();
    let stale = model.start(&[]);
    for address in [
        holder.local_addr().unwrap().as_socket().unwrap(),
        stale.address,
    ] {
        let refusal = Server::try_spawn(&mut listening_on(model, address)).err();
        let (status, words) = refusal.expect("the port is not shared");
        assert_eq!(status.code(), Some(1), "{words}");
        assert!(
            words.contains("in use") && words.contains(&address.to_string()),
            "{words}"
        );
    }
}

/// An address that no other test can be given while this one has let go of it.
fn private_address(server: &Server) -> SocketAddr {
    let [_, a, b, c] = server.pid().to_be_bytes();
    ([127, a | 0x80, b, c], server.address.port()).into()
}

fn a_restart_gets_the_same_port(model: &Model) {
    let placeholder = model.start(&[]);
    for _ in 0..3 {
        let mut server = Server::spawn(&mut listening_on(model, private_address(&placeholder)));
        // The server closes first, which leaves its port in TIME_WAIT.
        let mut client = Client::connect(&server);
        client.send(b"GET /plaintext HTTP/1.0\r\n\r\n").reply();
        client.ends();
        client.close();
        server.signal(Signal::TERM);
        assert_eq!(server.wait().code(), Some(0));
    }
}

fn a_bad_option_is_refused(model: &Model) {
    let bad_values = model
        .options
        .keys()
        .map(|option| format!("{option}=sideways"));
    for option in bad_values.chain(["sideways=on".into(), "sideways".into()]) {
        let mut command = programs::serve(&format!("{}:{option}", model.name), &[]);
        let (status, words) = Server::try_spawn(&mut command).err().expect("a refusal");
        assert_eq!(status.code(), Some(2), "{words}");
        // The name shows that the binary stands for this model.
        let named = words.contains(&format!("model {}:", model.name));
        assert!(named && words.contains("sideways"), "{words}");
    }
}

fn it_takes_every_flag(model: &Model) {
    let flags = "--backlog 1.5k --idle-timeout 10s --header-timeout 10s --workers 2 --cpus";
    let cpu = rustix::thread::sched_getcpu().to_string();
    let server = model.start(&flags.split(' ').chain([&*cpu]).collect::<Vec<_>>());
    Client::connect(&server).get("/files/small").is(SMALL);
}

fn a_dead_child_ends_the_process(model: &Model) {
    let mut server = model.start(&[]);
    let words = server.stderr();
    let child = observe::processes(&server)[1];
    kill_process(Pid::from_raw(child as i32).unwrap(), Signal::KILL).unwrap();
    assert!(!server.wait().success());
    assert_ne!(server.stderr(), words);
}

fn it_starts_though_it_keeps_losing_its_core(model: &Model) {
    // Each delay outlasts glommio's preemption timer.
    let delays = "--inject=io_uring_enter:delay_exit=20ms:when=1..16";
    let traced = Traced::with(model, &[], "io_uring_enter", &[delays]);
    Client::connect(&traced.server).hello();
}

fn a_killed_server_leaves_nothing_listening(model: &Model) {
    let placeholder = model.start(&[]);
    let address = private_address(&placeholder);
    let server = Server::spawn(&mut listening_on(model, address));
    let mut client = Client::connect(&server);
    client.hello();
    drop(server);
    assert_eq!(client.rest(), b"");
    wait_until("connections are refused", || {
        TcpStream::connect(address).is_err()
    });
}

fn a_program_names_itself_in_its_usage(model: &Model) {
    let help = programs::command(&model.name)
        .arg("-h")
        .output()
        .unwrap()
        .stdout;
    let help = String::from_utf8(help).unwrap();
    assert!(
        help.contains(&format!(
            "Usage: ioduel-{} [OPTIONS] [OPTION=VALUE:...]",
            model.name
        )),
        "{help}"
    );
}
