//! A file that is added to a task must be embedded too.

fn main() {
    if std::env::var("PROFILE").is_ok_and(|profile| profile == "release") {
        println!("cargo::rerun-if-changed=tasks");
    } else {
        println!("cargo::rerun-if-changed=build.rs");
    }
}
