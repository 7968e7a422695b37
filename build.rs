//! Links the command at a fixed address on Linux.
//!
//! A position-independent build has several hundred thousand pointers for the loader to adjust, which is over half of the time
//! that the command takes to start. Its libraries, heap and stacks are still placed at random. Programs that use Millpond as a
//! library are not affected.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = |key: &str| std::env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    if target("OS") == "linux" && target("ENV") == "gnu" && !target("FEATURE").contains("crt-static") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
