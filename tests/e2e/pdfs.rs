//! PDFs and other binary files, in `Read` and `FetchUrl`.

use serde_json::{Value, json};
use troupe_testkit::{Site, Turn, assert_has};

use crate::world;

const HELVETICA: &str = "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>";

fn stream(fields: &str, content: &str) -> String {
    format!("<<{fields}/Length {}>>\nstream\n{content}\nendstream", content.len())
}

/// A PDF with a page for each content stream. `shared` become the objects from 3 on, and the first
/// of them is the font `/F`.
fn pdf_with(shared: &[&str], contents: &[String], trailer: &str) -> String {
    let first_page = 3 + shared.len();
    let kids = (0..contents.len()).map(|index| format!("{} 0 R ", first_page + 2 * index));
    let mut objects = vec![
        "<</Type/Catalog/Pages 2 0 R>>".to_owned(),
        format!("<</Type/Pages/Count {}/Kids[{}]>>", contents.len(), String::from_iter(kids)),
    ];
    objects.extend(shared.iter().map(ToString::to_string));
    for content in contents {
        objects.push(format!(
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents {} 0 R\
             /Resources<</Font<</F 3 0 R>>>>>>",
            objects.len() + 2
        ));
        objects.push(content.clone());
    }

    let size = objects.len() + 1;
    let mut file = String::from("%PDF-1.4\n");
    let mut table = format!("xref\n0 {size}\n0000000000 65535 f \n");
    for (object, number) in objects.iter().zip(1..) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    let start = file.len();
    format!(
        "{file}{table}trailer\n<</Size {size}/Root 1 0 R{trailer}>>\nstartxref\n{start}\n%%EOF\n"
    )
}

fn page(operators: &str) -> String {
    stream("", &format!("BT /F 10 Tf 12 TL 50 700 Td {operators} ET"))
}

fn pdf(pages: &[&str]) -> String {
    pdf_with(&[HELVETICA], &Vec::from_iter(pages.iter().map(|operators| page(operators))), "")
}

fn read(name: &str) -> Turn {
    Turn::call("Read", json!({"file_path": name}))
}

#[test]
fn a_pdf_is_read_as_words_lines_and_pages() {
    let world = world();
    let first = r"[(Ker) 20 (ned) -300 (words) -300 ( here)] TJ T* (of\256ce) Tj 200 0 Td (cell) Tj
                  -200 -40 Td (Bold) Tj 0.3 0 Td (Bold) Tj";
    world.write("report", pdf(&[first, "", "(The end) Tj"]));
    let part: Value = json!({"file_path": "report", "offset": 8, "limit": 2, "line_numbers": true});
    let script = Turn::script("text((await tools.Read({file_path: 'report'})).split('\\n')[1])");
    let results = world.results("read-only", [read("report"), Turn::call("Read", part), script]);
    assert_eq!(
        results[0],
        "[page 1 of 3]\nKerned words here\noffice  cell\n\nBold\n\
         [page 2 of 3]\n[This page has no text.]\n[page 3 of 3]\nThe end\n"
    );
    assert_eq!(results[1], "8\t[page 3 of 3]\n9\tThe end\n");
    assert!(results[2].starts_with("Kerned words here\n"), "{}", results[2]);
}

#[test]
fn a_short_line_on_the_baseline_is_an_underscore() {
    let world = world();
    let with_line = |y| format!("(size) Tj ET 68.4 {y} m 71.4 {y} l S BT 72 700 Td (t) Tj");
    world.write("tex.pdf", pdf(&[&with_line(700.2), &with_line(690.0)]));
    let results = world.results("read-only", [read("tex.pdf")]);
    assert_eq!(results, ["[page 1 of 2]\nsize_t\n[page 2 of 2]\nsize t\n"]);
}

#[test]
fn a_long_pdf_says_where_to_go_on() {
    let world = world();
    world.configure("limits.output_chars = 100");
    world.write("long.pdf", pdf(&["(Some words) Tj"; 50]));
    let rest = Turn::call("Read", json!({"file_path": "long.pdf", "offset": 99}));
    let past = Turn::call("Read", json!({"file_path": "long.pdf", "offset": 101}));
    let results = world.results("read-only", [read("long.pdf"), rest, past]);
    assert!(results[0].ends_with("[Cut here; go on with offset 8.]"), "{}", results[0]);
    assert_eq!(results[1], "[page 50 of 50]\nSome words\n");
    assert_has!(results[2], "has 100 lines");
}

#[test]
fn a_composite_font_is_read_through_its_map_to_unicode() {
    let font = |to_unicode: &str| {
        format!(
            "<</Type/Font/Subtype/Type0/BaseFont/X/Encoding/Identity-H{to_unicode}\
             /DescendantFonts[<</Type/Font/Subtype/CIDFontType2/BaseFont/X\
             /CIDSystemInfo<</Registry(Adobe)/Ordering(Identity)/Supplement 0>>\
             /FontDescriptor<</Type/FontDescriptor/FontName/X/Flags 4>>>>]>>"
        )
    };
    let map = stream(
        "",
        "begincmap 1 begincodespacerange <0000> <FFFF> endcodespacerange\n\
         3 beginbfchar <0001> <65E5> <0002> <672C> <0003> <FB01> endbfchar endcmap",
    );
    let world = world();
    let pages = [page("<000100020003> Tj")];
    world.write("mapped.pdf", pdf_with(&[&font("/ToUnicode 4 0 R"), &map], &pages, ""));
    assert_eq!(world.results("read-only", [read("mapped.pdf")]), ["[page 1 of 1]\n日本fi\n"]);
}

#[test]
fn a_file_with_no_text_to_give_gets_a_short_reason() {
    let world = world();
    let hash = "ab".repeat(32);
    let lock = format!("<</Filter/Standard/V 1/R 2/P -4/O<{hash}>/U<{hash}>>>");
    let trailer = "/Encrypt 4 0 R/ID[<01><01>]";
    world.write("locked.pdf", pdf_with(&[HELVETICA, &lock], &[page("(a) Tj")], trailer));
    world.write("scan.pdf", pdf(&["", ""]));
    world.write("broken.pdf", "%PDF-1.7\nnothing more");
    world.write("huge.pdf", format!("%PDF-1.7\n{}", " ".repeat(33 << 20)));
    world.write("archive", Vec::from_iter((0..9000u32).map(|index| (index * 37 % 255 + 1) as u8)));
    world.write("latin.txt", b"caf\xe9\n");
    world.write("text.pdf", "Not found\n");
    let names =
        ["locked.pdf", "scan.pdf", "broken.pdf", "huge.pdf", "archive", "latin.txt", "text.pdf"];
    assert_eq!(
        world.results("read-only", names.map(read)),
        [
            "locked.pdf is an encrypted PDF, and needs a password.",
            "scan.pdf is a PDF with no text. If it is a scan, it needs OCR.",
            "broken.pdf is a damaged PDF.",
            "huge.pdf is a PDF over the limit of 32 MiB.",
            "archive is a binary file, not text or an image.",
            "caf\u{fffd}\n",
            "Not found\n",
        ]
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_page_that_exhausts_memory_costs_only_the_pages_from_there_on() {
    // Each pair of 81s stands for 128 more, so five rounds make gigabytes. The rest ends each round.
    let filters = format!("/Filter[/ASCIIHexDecode{}]", "/RunLengthDecode".repeat(5));
    let bomb = stream(&filters, &format!("{}060402008080808080>", "81".repeat(8)));
    let world = world();
    world.write("bomb.pdf", pdf_with(&[HELVETICA], &[page("(Safe) Tj"), bomb], ""));
    let results = world.results("read-only", [read("bomb.pdf")]);
    assert_has!(results[0], "[page 1 of 2]\nSafe\n[Cut here: ", "512 MiB of memory");
}

#[test]
fn writing_back_the_text_of_a_pdf_is_refused() {
    let world = world();
    let original = pdf(&["(Text) Tj"]);
    world.write("a.pdf", &original);
    let result = world.script(
        "await tools.Create({file_path: 'a.pdf', content: await tools.Read({file_path: 'a.pdf'})})",
    );
    assert_has!(result, "it is a PDF");
    assert_eq!(world.read("a.pdf"), original);
}

#[test]
fn a_fetched_pdf_is_read_whole_whatever_its_media_type() {
    let site = Site::start(|path| {
        let padding = stream("", &" ".repeat(3 << 20));
        let file = match path {
            "/paper" => pdf_with(&[HELVETICA, &padding], &[page("(Results) Tj")], ""),
            _ => pdf(&[""]),
        };
        (200, "Content-Type: application/octet-stream".into(), file.into())
    });
    let world = world();
    world.configure("permissions.allow = ['FetchUrl(127.0.0.1)']");
    let fetch =
        |path| Turn::call("FetchUrl", json!({"url": format!("http://{}/{path}", site.address)}));
    let results = world.results("read-only", ["paper", "scan"].map(fetch));
    assert_eq!(results[0], "[page 1 of 1]\nResults\n");
    assert_has!(results[1], "/scan is a PDF with no text");
}

#[test]
fn text_that_starts_with_the_header_is_text() {
    let world = world();
    let texts = ["%PDF-1.7 is the header we check\nsecond\n", "%PDF-1.7\nis the header\n"];
    world.write("a.txt", texts[0]);
    world.write("b", texts[1]);
    let turns = [read("a.txt"), read("b"), crate::create("a.txt", "new\n")];
    assert_eq!(world.results("low", turns)[..2], texts);
    assert_eq!(world.read("a.txt"), "new\n");
}

#[test]
fn tools_that_cannot_see_the_text_of_a_pdf_say_what_to_do() {
    let world = world();
    let file = pdf(&["[(th) (ird)] TJ"]);
    world.write("a.pdf", &file);
    world.write("report", &file);
    let grep = |path| Turn::call("Grep", json!({"pattern": "third", "path": path}));
    let edit =
        |old| Turn::call("Edit", json!({"file_path": "a.pdf", "old_str": old, "new_str": "x"}));
    let patch = "*** Begin Patch\n*** Update File: a.pdf\n@@\n-third\n+x\n*** End Patch";
    let patch = Turn::call("ApplyPatch", json!({"input": patch}));
    let results =
        world.results("low", [grep("report"), grep("."), edit("third"), edit("(ird)"), patch]);
    assert_has!(results[0], "report: a PDF, whose text only Read gives");
    assert_has!(results[1], "a.pdf: a PDF");
    for result in &results[2..] {
        assert_has!(result, "it is a PDF, whose text cannot be edited");
    }
    assert_eq!(world.read("a.pdf"), file);
}
