fn main() -> std::process::ExitCode {
    ioduel_servers::main("smol")
}
