//! Lays out the release binary on Linux so that a run maps less of it.

use std::env::var;
use std::error::Error;
use std::path::Path;
use std::process::Command;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=layout/hot.ld");
    let is_native = var("TARGET")? == var("HOST")?;
    if var("PROFILE")? == "release" && cfg!(target_os = "linux") && is_native {
        let order = format!("-T{}/layout/hot.ld", var("CARGO_MANIFEST_DIR")?);
        // Mold and gold refuse the first, and a glibc before 2.36 the second.
        for argument in [&order, "-Wl,-z,pack-relative-relocs"] {
            if works(argument)? {
                println!("cargo::rustc-link-arg-bins={argument}");
            }
        }
    }
    Ok(())
}

/// Whether an empty program links with `argument`, as the real one will be linked, and then runs.
fn works(argument: &str) -> Result<bool, Box<dyn Error>> {
    let probe = Path::new(&var("OUT_DIR")?).join("probe");
    let source = probe.with_extension("rs");
    std::fs::write(&source, "fn main() {}")?;
    let mut rustc = Command::new(var("RUSTC")?);
    rustc.arg(source).arg("-o").arg(&probe).arg(format!("-Clink-arg={argument}"));
    rustc.args(var("CARGO_ENCODED_RUSTFLAGS")?.split_terminator('\x1f'));
    rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Ok(rustc.output()?.status.success() && Command::new(probe).output()?.status.success())
}
