//! Each `ioduel-MODEL` binary runs the model that it is named after. What a model does is checked by
//! the suite in `tests/servers`.

use std::io::{BufRead, BufReader, read_to_string};
use std::path::Path;
use std::process::{Command, Stdio};

use ioduel_servers::model::MODELS;

fn binary(model: &str) -> Command {
    let beside = Path::new(env!("CARGO_BIN_EXE_ioduel-epoll"));
    Command::new(beside.with_file_name(format!("ioduel-{model}")))
}

#[test]
fn each_binary_serves_on_its_own_model() {
    for model in MODELS.iter().filter(|model| model.obstacle().is_none()) {
        let mut command = binary(model.name);
        command.args(["--listen", "127.0.0.1:0", "--workers", "1"]);
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut server = command.spawn().unwrap();
        let ready = BufReader::new(server.stdout.take().unwrap()).lines().next();
        server.kill().unwrap();
        server.wait().unwrap();
        let stderr = read_to_string(server.stderr.take().unwrap()).unwrap();
        let ready = ready.expect(&stderr).unwrap();
        assert!(ready.starts_with("listening on http://"), "{ready}");

        let refusal = binary(model.name).arg("sideways=on").output().unwrap();
        let refusal = String::from_utf8_lossy(&refusal.stderr);
        assert!(
            refusal.contains(&format!("model {}:", model.name)),
            "{refusal}"
        );
    }
}
