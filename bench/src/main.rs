fn main() -> std::process::ExitCode {
    ioduel::main(&ioduel::Routes)
}
