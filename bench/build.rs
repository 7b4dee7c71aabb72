//! Tells the program whether it has frame pointers, by which `compare --profile` walks stacks.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let flags = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let last = flags
        .rsplit('\x1f')
        .find_map(|flag| flag.split_once("force-frame-pointers"));
    let has_frame_pointers = match last {
        Some((_, value)) => !["=no", "=n", "=off", "=false"].contains(&value),
        // Linux on 64-bit Arm has them by default.
        None => env::var("CARGO_CFG_TARGET_ARCH").as_deref() == Ok("aarch64"),
    };
    println!("cargo::rustc-check-cfg=cfg(frame_pointers)");
    if has_frame_pointers {
        println!("cargo::rustc-cfg=frame_pointers");
    }
}
