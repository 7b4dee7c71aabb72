//! Everything depends on this crate, so on another system the build stops here.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").as_deref() != Ok("linux") {
        println!(
            "cargo::error=ioduel compares Linux's I/O models, so it builds and runs on Linux only."
        );
    }
}
