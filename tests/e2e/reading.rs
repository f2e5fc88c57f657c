//! Read, Grep, Glob and LS.

use std::io::{Seek, SeekFrom, Write};

use serde_json::json;
use troupe_testkit::{Turn, assert_has};

use crate::{on_every_api, world};

#[test]
fn read_pages_numbers_and_says_where_to_go_on() {
    let world = world();
    world.configure("limits.output_chars = 100");
    world.sh("seq 1000 > n; : > empty; printf 'a\\0b' > bin; mkfifo pipe; printf '\\377\\376h\\0i\\0' > wide");
    let read = |input| Turn::call("Read", input);
    let mut turns = vec![
        read(json!({"file_path": "n", "offset": 9, "limit": 2, "line_numbers": true})),
        read(json!({"file_path": "n"})),
        read(json!({"file_path": "n", "offset": 2000})),
    ];
    turns
        .extend(["empty", "wide", "bin", "pipe", "."].map(|name| read(json!({"file_path": name}))));
    let results = world.results("read-only", turns);
    assert_eq!(results[0], "9\t9\n10\t10\n");
    assert!(results[1].ends_with("\n36\n[Cut here; go on with offset 37.]"), "{}", results[1]);
    assert_has!(results[2], "has 1000 lines");

    let rest = [
        "(empty)",
        "hi",
        "bin is a binary file, not text or an image.",
        "pipe is not a regular file.",
        ". is a folder.",
    ];
    assert_eq!(results[3..], rest);
}

#[test]
fn a_huge_line_is_capped_and_shown_around_the_match() {
    let world = world();
    world.write("bundle.js", ["語".repeat(400_000), "needle".into(), "x".repeat(800_000)].concat());
    let read = world.call("Read", json!({"file_path": "bundle.js"}));
    assert_has!(read, "語… [line 1 has 2000006 bytes; Grep shows any part]");

    let found = world.call("Grep", json!({"pattern": "needle"}));
    assert_has!(found, "bundle.js\n1:[…", "語needlex", " bytes…]");
    let (excerpt, advice) = found.trim_end().rsplit_once('\n').unwrap();
    assert_has!(advice, "Long lines are cut");
    assert!(read.chars().count() < 2100 && excerpt.chars().count() < 600);
}

#[test]
fn a_file_too_large_to_hold_is_streamed() {
    let world = world();
    let mut log = std::fs::File::create(world.path("big.log")).unwrap();
    let block = format!("{}\n", "filler ".repeat(150)).repeat(1000);
    for _ in 0..40 {
        log.write_all(block.as_bytes()).unwrap();
    }

    log.seek(SeekFrom::End(0)).and_then(|_| log.write_all(b"before\nERROR\nafter\n")).unwrap();
    let found = world.call("Grep", json!({"pattern": "ERROR", "context": 1}));
    assert_eq!(found, "big.log\n40001-before\n40002:ERROR\n40003-after\n");
    assert_eq!(
        world.call("Read", json!({"file_path": "big.log", "offset": 40002, "limit": 1})),
        "ERROR\n"
    );
    assert_has!(
        world.script("await tools.Read({file_path: 'big.log'})"),
        "at most 32 MiB; use offset and limit"
    );
}

#[test]
fn search_honours_ignore_files_and_gives_the_first_matches_in_path_order() {
    let world = world();
    for name in
        ["a.rs", "src/b.rs", "src/c.txt", "target/d.rs", ".git/e.rs", ".github/f.rs", "g.log"]
    {
        world.write(name, "Hit\r\nhit\r\n");
    }

    world.write("blob.rs", b"\0hit\n");
    world.write(".gitignore", "target/\n");
    world.write(".ignore", "*.log\n");
    let result = world.script(
        "const grep = async input => {
           const {matches, truncated} = await tools.Grep({pattern: 'hit$', ...input})
           text(matches.map(it => `${it.path}:${it.line}`).join(' '), truncated)
         }
         await grep({})
         await grep({glob: '*.rs', case_insensitive: true, limit: 3})
         await grep({path: 'src', glob: '!*.rs', limit: 1})
         await grep({path: 'target/d.rs'})
         text(await tools.Glob({patterns: ['**/*.rs', '!blob.*']}))
         text(await tools.Glob({patterns: '*.{rs,txt}', folder: 'src'}))
         await grep({pattern: '('})",
    );
    let expected = [
        ".github/f.rs:2 a.rs:2 src/b.rs:2 src/c.txt:2 false",
        ".github/f.rs:1 .github/f.rs:2 a.rs:1 true",
        "src/c.txt:2 false",
        "target/d.rs:2 false",
        r#"[".github/f.rs","a.rs","src/b.rs"]"#,
        r#"["src/b.rs","src/c.txt"]"#,
    ];
    assert_eq!(Vec::from_iter(result.lines().take(6)), expected);
    assert_has!(result, "`pattern` is a regular expression", "unclosed group");
}

#[test]
fn globs_work_as_models_write_them() {
    let world = world();
    for name in ["app/[id]/page.tsx", "a.py", "b.js", "c.txt"] {
        world.write(name, "x");
    }
    assert_eq!(world.call("Glob", json!({"patterns": ["app/[id]/*"]})), "app/[id]/page.tsx");
    assert_eq!(
        world.call("Grep", json!({"pattern": "x", "glob": "*.py, *.{js,ts}"})),
        "a.py\n1:x\nb.js\n1:x\n"
    );
}

#[test]
fn images_reach_the_model_and_are_stored_once() {
    on_every_api(|world, _| {
        world.configure("models.'*'.vision = true");
        image::RgbImage::new(4, 3)
            .save_with_format(world.path("really-a-png.jpg"), image::ImageFormat::Png)
            .unwrap();
        let script =
            Turn::script("image(await tools.Read({file_path: 'really-a-png.jpg'})); throw 1");
        world
            .results("low", [Turn::call("Read", json!({"file_path": "really-a-png.jpg"})), script]);
        let body = world.server.last().body;
        assert_eq!(body.matches("iVBORw0KGgo").count(), 2);
        assert!(!body.contains("image/jpeg"));
        assert_eq!(world.journal().with_file_name("blobs").read_dir().unwrap().count(), 1);
    });
}

#[test]
fn an_image_that_a_provider_would_reject_is_never_sent() {
    let world = world();
    image::RgbImage::new(4000, 20).save(world.path("wide.png")).unwrap();
    world.write("torn.png", &std::fs::read(world.path("wide.png")).unwrap()[..60]);
    let read = |name| Turn::call("Read", json!({"file_path": name}));
    let results = world.results(
        "low",
        [read("wide.png"), read("torn.png"), Turn::script("image({blob: '../x'})")],
    );
    assert_eq!(world.events("tool_result")[0]["output"]["summary"], "image, 2000×10");
    assert_has!(results[1], "not a usable image");
    assert_has!(results[2], "not an image");

    world.configure("models.'claude-*'.vision = false");
    assert_has!(world.results("low", [read("wide.png")])[0], "An image was left out");
}
