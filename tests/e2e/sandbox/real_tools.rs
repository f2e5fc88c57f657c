//! Real package managers and a debugger at `medium`. Their packages come from a mirror of the test's own.

use std::path::Path;

use serde_json::json;
use troupe_testkit::{Site, World, assert_has};

use super::on_every_kernel;
use crate::execute;

/// Serves the files in the world's `mirror` folder.
fn mirror(world: &World) -> Site {
    let folder = world.path("../mirror");
    Site::start(move |path| match std::fs::read(folder.join(path.trim_matches('/'))) {
        Ok(content) if path.ends_with('/') => (200, "Content-Type: text/html".into(), content),
        Ok(content) => (200, "Content-Type: application/octet-stream".into(), content),
        Err(_) => (404, "A: b".into(), Vec::new()),
    })
}

#[test]
#[ignore = "needs Landlock and cargo"]
fn cargo_installs_and_tests() {
    on_every_kernel(|sandbox, world| {
        let address = mirror(world).address;
        world.write(
            "../mirror/four-1.0.0/Cargo.toml",
            "[package]\nname = 'four'\nversion = '1.0.0'\nedition = '2021'",
        );
        world.write("../mirror/four-1.0.0/src/lib.rs", "pub const FOUR: u8 = 4;");
        let sum = world.sh("cd ../mirror; mkdir -p dl/four/1.0.0; tar czf dl/four/1.0.0/download four-1.0.0; sha256sum dl/four/1.0.0/download | cut -c-64");
        world.write(
            "../mirror/config.json",
            json!({"dl": format!("http://{address}/dl")}).to_string(),
        );
        world.write(
            "../mirror/fo/ur/four",
            json!({"name": "four", "vers": "1.0.0", "deps": [], "features": {}, "cksum": sum})
                .to_string(),
        );
        world.write("../home/.cargo/config.toml", format!("source.crates-io.replace-with = 'own'\nsource.own.registry = 'sparse+http://{address}/'"));
        let commands = [
            "cargo new --lib app && git -C app status",
            "cd app && echo 'four = \"1\"' >> Cargo.toml && echo '#[test] fn is_four() { assert_eq!(four::FOUR, 4) }' > src/lib.rs && cargo test",
        ];
        let toolchain = Path::new(env!("CARGO")).with_file_name("");
        let path = format!("{}:{}", toolchain.display(), std::env::var("PATH").unwrap());
        let results =
            sandbox.run_with("medium", commands.map(execute), |exec| exec.env("PATH", path));
        assert_has!(results[0], "[exit 0]");
        assert_has!(results[1], "is_four ... ok", "[exit 0]");
    });
}

#[test]
#[ignore = "needs Landlock and npm"]
fn npm_installs_and_tests() {
    on_every_kernel(|sandbox, world| {
        let address = mirror(world).address;
        world.write("../mirror/package/package.json", r#"{"name": "four", "version": "1.0.0"}"#);
        world.write("../mirror/package/index.js", "module.exports = 4");
        world.write("../mirror/package/.vscode/settings.json", "{}");
        world.sh("cd ../mirror; tar czf four.tgz package");
        let version = json!({"name": "four", "version": "1.0.0", "dist": {"tarball": format!("http://{address}/four.tgz")}});
        world.write("../mirror/four", json!({"name": "four", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}).to_string());
        world.write("../home/.npmrc", format!("registry=http://{address}/\naudit=false\nupdate-notifier=false\n//other.test/:_authToken=hidden"));
        world.write("package.json", r#"{"scripts": {"test": "node -p \"require('four') * 2\""}}"#);
        assert_has!(sandbox.execute(["npm install four && npm test"])[0], "\n8\n[exit 0]");
    });
}

#[test]
#[ignore = "needs Landlock, and Python with venv"]
fn pip_installs_and_tests() {
    on_every_kernel(|sandbox, world| {
        let address = mirror(world).address;
        world.write("../mirror/four.py", "FOUR = 4");
        world.write(
            "../mirror/four-1.0.dist-info/METADATA",
            "Metadata-Version: 2.1\nName: four\nVersion: 1.0\n",
        );
        world.write(
            "../mirror/four-1.0.dist-info/WHEEL",
            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        );
        world.write("../mirror/four-1.0.dist-info/RECORD", "");
        world.sh("cd ../mirror; python3 -m zipfile -c four-1.0-py3-none-any.whl four.py four-1.0.dist-info");
        world.write(
            "../mirror/simple/four",
            "<!DOCTYPE html><a href='/four-1.0-py3-none-any.whl'>four-1.0-py3-none-any.whl</a>",
        );
        world.write("test_four.py", "import four, unittest\nclass Four(unittest.TestCase):\n  def test_it(self): self.assertEqual(four.FOUR, 4)");
        let command = "python3 -m venv .venv && . .venv/bin/activate && pip install --disable-pip-version-check four && python -m unittest";
        let results = sandbox.run_with("medium", [execute(command)], |exec| {
            exec.env("PIP_INDEX_URL", format!("http://{address}/simple"))
        });
        assert_has!(results[0], "Ran 1 test", "[exit 0]");
    });
}

#[test]
#[ignore = "needs Landlock and gdb"]
fn gdb_debugs_a_program() {
    on_every_kernel(|sandbox, world| {
        world.write(
            "main.c",
            "int twice(int n) { return 2 * n; }\nint main() { return twice(21); }",
        );
        let [result] = sandbox.execute(["cc -g -o main main.c && gdb -batch -ex 'break twice' -ex run -ex 'set var n = 3' -ex continue ./main"]);
        assert_has!(result, "twice (n=21)", "exited with code 06", "[exit 0]");
    });
}
