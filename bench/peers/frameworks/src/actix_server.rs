//! The application on actix-web, which runs on tokio.

use std::io;
use std::net::TcpListener;

use actix_web::{App, HttpServer, rt, web};

use crate::application::{GREETING, HELLO};

pub fn serve(listener: TcpListener) -> io::Result<()> {
    let application = || {
        App::new()
            .route("/plaintext", web::get().to(async || HELLO))
            .route("/json", web::get().to(async || web::Json(GREETING)))
    };
    rt::System::new().block_on(async {
        HttpServer::new(application)
            .workers(1)
            .listen(listener)?
            .run()
            .await
    })
}
