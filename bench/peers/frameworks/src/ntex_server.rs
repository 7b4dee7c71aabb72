//! The application on ntex.

use std::io;
use std::net::TcpListener;

use ntex::web::{self, App, HttpResponse, HttpServer};

use crate::application::{GREETING, HELLO};

pub fn serve(listener: TcpListener, runtime: impl ntex_rt::Runner) -> io::Result<()> {
    let application = async || {
        App::new()
            .route("/plaintext", web::get().to(async || HELLO))
            .route(
                "/json",
                web::get().to(async || HttpResponse::Ok().json(&GREETING)),
            )
    };
    ntex::rt::System::build()
        .build(runtime)
        .block_on(async move {
            HttpServer::new(application)
                .workers(1)
                .listen(listener)?
                .run()
                .await
        })
}
