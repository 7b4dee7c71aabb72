//! The application on ntex, in a build in which ntex runs on tokio.

mod application;
mod ntex_server;

fn main() -> std::io::Result<()> {
    ntex_server::serve(application::listen()?, ntex::rt::DefaultRuntime)
}
