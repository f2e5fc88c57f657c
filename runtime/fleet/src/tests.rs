use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use troupe_core::SessionId;

use crate::*;

const EACH: &str =
    "[[task]]\nid = 'fix-{{crate}}'\neach = 'rows.csv'\nprompt = 'Fix {{ due date }}'\n";

fn load(fleet: &str, name: &str, rows: impl AsRef<[u8]>) -> Result<FleetPlan, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("fleet.toml"), fleet.replace("rows.csv", name)).unwrap();
    std::fs::write(folder.path().join(name), rows).unwrap();
    let place = format!("{}/", folder.path().display());
    FleetPlan::load(folder.path().join("fleet.toml"))
        .map_err(|error| error.to_string().replace(&place, ""))
}

fn tasks(plan: &FleetPlan) -> Vec<(&str, &str)> {
    plan.tasks.iter().map(|task| (task.id.as_str(), task.prompt.as_str())).collect()
}

#[test]
fn rows_mean_the_same_however_they_were_saved() {
    let clean = "crate,due date\nbär,\"1,5; \"\"x\"\"\ny\"\n007,{{crate}}\n";
    let utf16 =
        |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let csv: [Vec<u8>; 8] = [
        clean.into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
        clean.trim_end().replace('\n', "\r").into(),
        "Crate; Due_Date;;\n;;;\n bär ;\"1,5; \"\"x\"\"\ny\";;\n\n007;{{crate}};;\n;;;\n".into(),
        "sep=;\nCRATE;DUE DATE\nbär;\"1,5; \"\"x\"\"\ny\"\nCRATE;DUE DATE\n007;{{crate}}".into(),
        "\n,,\n,crate,due date\n,bär,\"1,5; \"\"x\"\"\ny\"\n,007,{{crate}}\n".into(),
        utf16("crate\tdue date\r\nbär\t\"1,5; \"\"x\"\"\r\ny\"\r\n007\t{{crate}}\r\n"),
        "\"a;b;c;d\",\"crate\",\"due date\"\n,bär,\"1,5; \"\"x\"\"\ny\"\n,\"007\",{{crate}}\n"
            .into(),
    ];
    let json = "\u{feff}{\"crate\":\"bär\",\"due date\":\"1,5; \\\"x\\\"\\ny\"}\r\n\r\n{\"Due Date\":\"{{crate}}\",\"crate\":\"007\"}";
    for (name, rows) in
        csv.into_iter().map(|rows| ("rows.csv", rows)).chain([("rows.JSONL", json.into())])
    {
        let plan = load(EACH, name, &rows).unwrap();
        let expected = [("fix-bär", "Fix 1,5; \"x\"\ny"), ("fix-007", "Fix {{crate}}")];
        assert_eq!(tasks(&plan), expected, "{}", String::from_utf8_lossy(&rows));
    }
    let numbers =
        load(EACH, "rows.jsonl", r#"{"crate": 1.10, "due date": [12345678901234567890123]}"#);
    assert_eq!(tasks(&numbers.unwrap()), [("fix-1.10", "Fix [12345678901234567890123]")]);
}

#[test]
fn a_row_file_that_is_ambiguous_is_named_with_its_line() {
    let cases: [(&[u8], &str); 9] = [
        (b"crate,due date\n\n\na,1\nb\xe4r,2", "rows.csv, line 5: this is not UTF-8"),
        (b"crate,due date\n\"a\nb\",1\n\nc,\"2\nd,3\n", "rows.csv, line 5: a quote is opened"),
        (b"crate,due date\r\n\r\na,1,5", "rows.csv, line 3: it has 3 values"),
        (
            b"Crates,\ncrate,due date\na,1",
            "no column `crate` in rows.csv, line 1, which names `Crates`",
        ),
        (b"crate,due date,Crate\na,1,2", "rows.csv, line 1: two columns are called `Crate`"),
        (b"crate,due date\na,1\nb", "rows.csv, line 3: `due date` is missing"),
        (b"crate,due date\na,1\n,Total", "rows.csv, line 3: `crate` is empty"),
        (
            b"crate,due date\na,1\na,2",
            "(rows.csv, line 3): the id `fix-a` is taken, by fleet.toml, line 2 (rows.csv, line 2)",
        ),
        (b"crate,due date\n", "rows.csv: it has no rows"),
    ];
    for (rows, problem) in cases {
        let error = load(EACH, "rows.csv", rows).unwrap_err();
        assert!(error.contains(problem), "{error}");
    }
}

#[test]
fn a_fleet_file_is_checked_whole_and_each_problem_has_its_line() {
    let task = |id: &str, more: &str| format!("[[task]]\nid = '{id}'\nprompt = 'p'\n{more}\n");
    let each = |more| format!("{EACH}{more}");
    let ring = [
        ("a", "needs = ['c']"),
        ("b", "needs = ['a', 'sumary']"),
        ("c", "needs = ['b*']"),
        ("summary", ""),
        ("summary", ""),
    ];
    for (fleet, problems) in [
        (
            ring.map(|(id, more)| task(id, more)).concat(),
            &[
                "line 2: there is a cycle: `a` needs `c` needs `b` needs `a`",
                "line 6: `b` needs `sumary`, which names no other task; did you mean `summary`?",
                "line 18: the id `summary` is taken, by fleet.toml, line 14",
            ][..],
        ),
        (task("a", "needs = ['a']"), &["line 2: there is a cycle: `a` needs `a`"]),
        (
            task("a", "atempts = 2"),
            &["line 4: `atempts`: `atempts` is not known; did you mean `attempts`?"],
        ),
        (
            task("{{x}}", "") + "[[task]]\nid = 'b'",
            &["line 2: `{{x}}`: the task has no `each`", "line 5: this task has no `prompt`"],
        ),
        (task("a", "setup = 'make'"), &["line 4: `setup` prepares a worktree"]),
        (task("a", "each = 'rows.csv'"), &["line 2: every row would have this same id"]),
        (task("a", "each = 'gone.csv'"), &["line 4: cannot read gone.csv"]),
        (task("a", "schema = { type = 'text' }"), &["line 4: it is not a usable JSON Schema"]),
        (
            each("verify = 'test {{crate}}'"),
            &["line 5: a row's text is never spliced", "\"$ROW_crate\""],
        ),
        (
            each("verify = 'test ${ROW_krate}'"),
            &["line 5: `$ROW_krate`: there is no column `krate`"],
        ),
        ("concurrency = 2".into(), &["fleet.toml: it has no tasks"]),
    ] {
        let error = load(&fleet, "rows.csv", "crate,due date\na,1\nb,2").unwrap_err();
        assert!(problems.iter().all(|problem| error.contains(problem)), "{error}");
    }
}

#[test]
fn braces_and_stars_in_row_values_are_literal() {
    let fleet = "[[task]]\nid = 'a-{{x}}'\neach = 'rows.csv'\nprompt = '{{{x}}} {{!x}} ${{ a.b }} {\"k\":{\"j\":1}}'\n\
                 [[task]]\nid = 'b-{{x}}'\neach = 'rows.csv'\nprompt = 'p'\nneeds = ['a-{{x}}']\n\
                 [[task]]\nid = 'b-all'\nprompt = 'p'\nneeds = ['b-*']";
    let schedule = Schedule::new(load(fleet, "rows.csv", "x\n*\ny").unwrap()).unwrap();
    assert_eq!(schedule.plan().tasks[0].prompt, "{*} {{x}} ${{ a.b }} {\"k\":{\"j\":1}}");
    let needs = |task| {
        Vec::from_iter(schedule.dependency_reports(task).iter().map(|report| report.task.clone()))
    };
    assert_eq!([needs(2), needs(4)], [vec!["a-*"], vec!["b-*", "b-y"]]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    /// Each task needs some earlier ones, and may fail the first time. The fleet is killed and read
    /// back at random, then resumed with its failures.
    #[test]
    fn each_task_runs_once_after_its_needs_and_a_failure_stops_only_what_needs_it(
        shape in prop::collection::vec((any::<u16>(), 0..5u8, 0..4u8), 1..16),
    ) {
        let needs = |task: usize| (0..task).filter({
            let mask = shape[task].0 & (shape[task].0 >> 1);
            move |other| mask >> other & 1 == 1
        });
        let plan = FleetPlan::new((0..shape.len()).map(|task| {
            needs(task).fold(FleetTask::new(format!("t{task}."), "p"), |planned, need| planned.needs(&format!("*t{need}.*")))
        }));
        let home = tempfile::tempdir().unwrap();
        let files = FleetFiles::new(home.path(), "f").unwrap();
        drop(FleetJournal::create(files.clone(), &plan).unwrap());
        let mut ends = vec![0; shape.len()];
        let mut killed = vec![false; shape.len()];
        let mut doomed = Vec::<bool>::new();
        for failed in [false, true] {
            'lives: loop {
                let (mut journal, mut schedule) = FleetJournal::open(files.clone()).unwrap();
                let mut record = |schedule: &mut Schedule, event| {
                    journal.append(&event).unwrap();
                    schedule.apply(&event);
                };
                record(&mut schedule, FleetEvent::Resumed { concurrency: None, budget: plan.budget, failed });
                while let Some(task) = schedule.next_ready() {
                    prop_assert!(needs(task).all(|need| schedule.report(need).status == TaskStatus::Done));
                    record(&mut schedule, FleetEvent::Started { task, session: SessionId::random() });
                    if shape[task].2 == 0 && !std::mem::replace(&mut killed[task], true) {
                        std::io::Write::write_all(&mut std::fs::File::options().append(true).open(files.journal())?, b"{\"ty")?;
                        continue 'lives;
                    }
                    ends[task] += 1;
                    let status = if shape[task].1 == 0 && !failed { TaskStatus::Failed } else { TaskStatus::Done };
                    record(&mut schedule, FleetEvent::Ended { task, report: TaskReport { status, ..TaskReport::default() }.into() });
                }
                break;
            }
            for (task, report) in files.read_schedule().unwrap().reports().enumerate() {
                let is_skipped = !failed && needs(task).any(|need| doomed[need]);
                doomed.push(is_skipped || shape[task].1 == 0);
                let expected = match doomed[task] && !failed {
                    true if is_skipped => TaskStatus::Skipped,
                    true => TaskStatus::Failed,
                    false => TaskStatus::Done,
                };
                prop_assert_eq!(report.status, expected);
            }
        }
        let ran_twice = |task: usize| shape[task].1 == 0 && !needs(task).any(|need| doomed[need]);
        prop_assert_eq!(ends, Vec::from_iter((0..shape.len()).map(|task| 1 + usize::from(ran_twice(task)))));
    }

    #[test]
    fn ids_get_branches_of_their_own_with_nothing_that_git_forbids(a in "[a.@{ /~é-]{1,6}", b in "[a.@{ /~é-]{1,6}") {
        let [first, second] = [&a, &b].map(|id| branch_name("f", id));
        prop_assert_eq!(first == second, a == b);
        let name = first.strip_prefix("troupe/f/").unwrap();
        prop_assert!(!name.starts_with('-') && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'));
    }
}
