//! Reading and changing Jupyter notebooks.

use serde_json::{Value, json};
use troupe_testkit::{Turn, World, assert_has};

use crate::{create, world};

const NAME: &str = "a.ipynb";
const NOTEBOOK: &str = r##"{
 "cells": [
  {
   "cell_type": "markdown",
   "id": "intro",
   "metadata": {},
   "source": "# Caf\u00e9\n[output]"
  },
  {
   "cell_type": "code",
   "execution_count": 1,
   "id": "sum",
   "metadata": {"scale": 1.50},
   "outputs": [
    {"name": "stdout", "output_type": "stream", "text": ["10%\r100%\n", "code 42\n"]},
    {"data": {"image/png": "iVBORw0KGgo", "text/plain": ["<Figure>"]}, "metadata": {}, "output_type": "display_data"}
   ],
   "source": [
    "code = 42 # \u00e9\n",
    "print(\"code\", code)"
   ]
  },
  {
   "cell_type": "code",
   "execution_count": 2,
   "id": "fail",
   "metadata": {},
   "outputs": [
    {"ename": "NameError", "evalue": "x", "output_type": "error", "traceback": ["\u001b[0;31mNameError\u001b[0m: x"]}
   ],
   "source": [
    "x + 1"
   ]
  }
 ],
 "metadata": {"kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"}},
 "nbformat": 4,
 "nbformat_minor": 5
}
"##;
const LISTING: &str = r#"[Notebook in python. Edit it as this text; the line "[cell: code]" starts a new cell.]
[cell 1: markdown]
# Café
\[output]
[cell 2: code]
code = 42 # é
print("code", code)
[output]
| 100%
| code 42
| <Figure>
| [image/png not shown]
[cell 3: code]
x + 1
[output]
| NameError: x
"#;

fn world_with_notebook() -> World {
    let world = world();
    world.write(NAME, NOTEBOOK);
    world
}

fn read(name: &str) -> Turn {
    Turn::call("Read", json!({"file_path": name}))
}

fn edit(old: &str, new: &str) -> Turn {
    Turn::call("Edit", json!({"file_path": NAME, "old_str": old, "new_str": new}))
}

fn cells(world: &World) -> Value {
    serde_json::from_str::<Value>(&world.read(NAME)).unwrap()["cells"].take()
}

#[test]
fn a_notebook_is_listed_by_cells_and_any_other_file_of_that_name_as_text() {
    let world = world_with_notebook();
    world.write("other.ipynb", r#"{"cells": 1}"#);
    let lines = Vec::from_iter((1..=1000).map(|number| format!("{number}\n")));
    let text = [vec![format!("blob {}\n", "QUJD".repeat(5000))], lines].concat();
    let cell = json!({"cell_type": "code", "source": [], "outputs": [{"text": text}]});
    world.write("long.ipynb", json!({"nbformat": 4, "cells": [cell]}).to_string());

    let results = world.results("read-only", [NAME, "other.ipynb", "long.ipynb"].map(read));
    assert_eq!(results[..2], [LISTING, r#"{"cells": 1}"#]);
    assert_has!(results[2], "| blob … [20000 more bytes]\n", "| 24\n| [961 more lines", "| 1000\n");
}

#[test]
fn a_script_can_parse_and_copy_a_notebook_and_prints_it_as_cells() {
    let world = world_with_notebook();
    let result = world.script(
        "const json = await tools.Read({file_path: 'a.ipynb'})
         await tools.Create({file_path: 'copy.ipynb', content: json})
         text(`${JSON.parse(json).cells.length} cells: ${json}`)
         const part = await tools.Read({file_path: 'a.ipynb', offset: 14, limit: 1})
         text('part: ' + part)
         await tools.Create({file_path: 'a.ipynb', content: part})",
    );
    assert_has!(result, &format!("3 cells: {LISTING}"), "part: x + 1\n", "must be valid JSON");
    assert_eq!([world.read(NAME), world.read("copy.ipynb")], [NOTEBOOK; 2]);
}

#[test]
fn an_edit_of_a_source_changes_only_its_own_bytes() {
    for ending in ["\n", "\r\n"] {
        let world = world();
        world.write(NAME, NOTEBOOK.replace('\n', ending));
        let rename =
            json!({"file_path": NAME, "old_str": "code", "new_str": "n", "change_all": true});
        let turns =
            [edit("x + 1\n", "x = \"\\t\"\nx * 2\n"), edit("42", "43"), Turn::call("Edit", rename)];
        let results = world.results("low", turns);
        assert_eq!(results[0], "Edited a.ipynb at line 14");

        let expected = NOTEBOOK
            .replace(r#""x + 1""#, "\"x = \\\"\\\\t\\\"\\n\",\n    \"x * 2\"")
            .replace(r"code = 42 # \u00e9", "n = 43 # é")
            .replace(r#"\"code\", code"#, r#"\"n\", n"#);
        assert_eq!(world.read(NAME), expected.replace('\n', ending));
    }
}

#[test]
fn cells_are_added_removed_and_retyped_by_their_markers() {
    let world = world_with_notebook();
    let before = cells(&world);
    world.results(
        "low",
        [
            edit("print(\"code\", code)", "print(\"code\", code)\n[cell: markdown]\nNotes"),
            edit("[cell 4: code]", "[cell 4: code]\nx = 1\n[cell 5: code]"),
            edit("[cell 1: markdown]", "[cell 1: raw]"),
        ],
    );
    let after = cells(&world);
    assert_eq!([&after[1], &after[4]], [&before[1], &before[2]]);
    let source = ["# Café\n", "[output]"];
    assert_eq!(
        after[0],
        json!({"cell_type": "raw", "id": "intro", "metadata": {}, "source": source})
    );
    assert_eq!([&after[2]["source"], &after[3]["source"]], [&json!(["Notes"]), &json!(["x = 1"])]);
    assert!(after[2].get("outputs").is_none() && after[3]["outputs"] == json!([]));
    assert!(after[2]["id"].is_string() && after[2]["id"] != after[3]["id"]);

    world.results(
        "low",
        [
            edit("[cell 3: markdown]\nNotes\n[cell 4: code]\nx = 1\n", ""),
            edit("[output]\n| NameError: x\n", ""),
        ],
    );
    let after = cells(&world);
    assert_eq!((&after[1], &after[3]), (&before[1], &Value::Null));
    assert_eq!([&after[2]["id"], &after[2]["outputs"]], [&json!("fail"), &json!([])]);
}

#[test]
fn a_patch_applies_to_the_listing_and_an_edit_to_the_json() {
    let world = world_with_notebook();
    let patch = "*** Begin Patch\n*** Update File: a.ipynb\n@@\n [cell 3: code]\n-x + 1\n+y + 1\n \
                 [output]\n*** End Patch";
    let turns = [
        Turn::call("ApplyPatch", json!({"input": patch})),
        edit(r#""name": "python3""#, r#""name": "venv""#),
        edit(r#"print(\"code\""#, r#"print(\"it\""#),
    ];
    world.results("low", turns);
    let expected = NOTEBOOK.replace("x + 1", "y + 1").replace("python3", "venv");
    assert_eq!(world.read(NAME), expected.replace(r#"\"code\""#, r#"\"it\""#));
}

#[test]
fn a_change_that_would_damage_a_notebook_says_what_works() {
    let world = world_with_notebook();
    let results = world.results(
        "low",
        [
            edit("| 100%", "| 50%"),
            edit("| NameError: x\n", "| NameError: x\nmore()\n"),
            edit("[cell 3: code]", "[cell 3: python]"),
            edit(r#""nbformat": 4,"#, r#""nbformat": 4"#),
            edit("x + 11", "x"),
            create(NAME, LISTING),
            create("new.ipynb", LISTING),
        ],
    );
    assert_has!(results[0], "kept or removed whole");
    assert_has!(results[1], "outside any cell");
    assert_has!(results[2], "`python` is no cell type");
    assert_has!(results[3], "no longer be a valid notebook");
    assert_has!(results[4], "not found", "14\tx + 1");
    assert_has!(results[5], "Change its cells with Edit");
    assert_eq!(world.read(NAME), NOTEBOOK);
    assert!(!world.path("new.ipynb").exists());
}

#[test]
fn a_patch_cannot_put_text_in_the_place_of_a_notebook_or_a_pdf() {
    let world = world_with_notebook();
    let pdf = "%PDF-1.4\n";
    world.write("a.pdf", pdf);
    world.write("notes.txt", "Notes\n");
    let patch = |body: &str| {
        Turn::call(
            "ApplyPatch",
            json!({"input": format!("*** Begin Patch\n{body}\n*** End Patch")}),
        )
    };
    let listing = "+[cell 1: code]\n+x = 1";
    let results = world.results(
        "low",
        [
            patch(&format!("*** Delete File: a.ipynb\n*** Add File: a.ipynb\n{listing}")),
            patch(&format!("*** Add File: new.ipynb\n{listing}")),
            patch("*** Delete File: a.ipynb\n*** Update File: notes.txt\n*** Move to: a.ipynb"),
            patch("*** Delete File: a.pdf\n*** Add File: a.pdf\n+Text"),
            patch("*** Add File: empty.ipynb\n+{\"cells\": [], \"nbformat\": 4}"),
        ],
    );
    for result in &results[..3] {
        assert_has!(result, "No file was changed", "a notebook must be valid JSON");
    }
    assert_has!(results[3], "a.pdf was not written: it is a PDF");
    assert_has!(results[4], "Added empty.ipynb");
    assert_eq!([world.read(NAME), world.read("a.pdf")], [NOTEBOOK, pdf]);
    assert!(!world.path("new.ipynb").exists());
}

#[test]
fn a_rename_that_matches_no_source_leaves_keys_outputs_and_images_alone() {
    let world = world_with_notebook();
    let cases = [
        ("BOR", "sales", "in no cell's source"),
        ("name", "label", "in no cell's source"),
        ("outputs", "results", "in no cell's source"),
        ("NameError", "KeyError", "in no cell's source"),
        ("markdown", "raw", "in no cell's source"),
        (r#""python""#, r#""julia""#, "in no cell's source"),
        (r#""name":"#, r#""label":"#, "kernelspec needs a valid `name`"),
        (r#""id":"#, r#""key":"#, "cannot have this `key`"),
        (r#""execution_count": 2"#, r#""execution_count": "2""#, "valid notebook"),
        (r#""image/png": "iV"#, r#""image/png": "xx"#, "kept or removed whole"),
    ];
    let rename = |(old, new, _)| {
        let input = json!({"file_path": NAME, "old_str": old, "new_str": new, "change_all": true});
        Turn::call("Edit", input)
    };
    // A run that keeps failing is stopped, so the cases go in small groups.
    for cases in cases.chunks(5) {
        let results = world.results("low", cases.iter().copied().map(rename));
        for (result, (_, _, reason)) in results.iter().zip(cases) {
            assert_has!(result, reason);
        }
    }
    assert_eq!(world.read(NAME), NOTEBOOK);
}
