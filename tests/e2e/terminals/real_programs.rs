//! Real interactive programs.

use troupe_testkit::assert_has;

use super::converse;
use crate::world;

#[test]
fn git_stages_the_chosen_hunk() {
    let world = world();
    world.sh("seq 30 > numbers");
    world.make_repository();
    world.sh("git add -A; git -c user.name=a -c user.email=a@b commit -qm more --allow-empty");
    world.sh("sed -i 's/^1$/first/; s/^30$/last/' numbers");
    let results = converse(&world, "git add -p", &["n\n", "y\n"]);
    assert_has!(results[0], "+first", "Stage this hunk");
    assert!(results[1].contains("+last") && !results[1].contains("+first"), "{}", results[1]);
    assert_has!(results[2], "[job j1: exit 0]");
    let staged = world.sh("git diff --cached");
    assert!(staged.contains("+last") && !staged.contains("+first"), "{staged}");
}

#[test]
#[ignore = "needs python3"]
fn python_answers_after_computing_and_debugs() {
    let inputs = [
        "def double(x):\n    return x * 2\n\nimport getpass, pdb, time\n",
        "time.sleep(1.5); double(21)\n",
        "len(getpass.getpass())\nhidden\n",
        "pdb.runcall(double, 4)\n",
        "p x + 1\n",
        "c\n",
        "\x04",
    ];
    let results = converse(&world(), "python3 -q", &inputs);
    assert_eq!(results[0], ">>> \n[job j1: running]");
    assert_eq!(results[2], ">>> time.sleep(1.5); double(21)\n42\n>>> \n[job j1: running]");
    assert_has!(results[3], "Password:\n6\n>>> ");
    assert_has!(results[5], "(Pdb) p x + 1\n5\n(Pdb) ");
    assert_has!(results[7], "[job j1: exit 0]");
}

#[test]
#[ignore = "needs node"]
fn node_answers_after_awaiting() {
    let inputs = ["await new Promise((done) => setTimeout(done, 1000, 6 * 7))\n", ".exit\n"];
    let results = converse(&world(), "node", &inputs);
    assert_has!(results[1], "\n42\n> ");
    assert_has!(results[2], "[job j1: exit 0]");
}

#[test]
#[ignore = "needs gdb"]
fn gdb_runs_to_a_breakpoint() {
    let world = world();
    world.write(
        "main.c",
        "#include <unistd.h>\nint twice(int x) { return 2 * x; }\nint main() { sleep(1); return twice(21); }",
    );
    world.sh("cc -g -o main main.c");
    let inputs = ["break twice\nrun\n", "print x\n", "quit\n", "y\n"];
    let results = converse(&world, "gdb -q ./main", &inputs);
    assert_has!(results[1], "Breakpoint 1, twice (x=21)");
    assert_eq!(results[2], "(gdb) print x\n$1 = 21\n(gdb) \n[job j1: running]");
    assert_has!(results[3], "Quit anyway?");
    assert_has!(results[4], "[job j1: exit 0]");
}

#[test]
#[ignore = "needs vi, less and top"]
fn full_screen_programs_show_their_screens() {
    let world = world();
    world.sh("seq 100 > numbers");
    let results = converse(&world, "vi numbers", &["\x1b[BAnd\x1b", ":wq\n"]);
    assert_has!(results[0], "1\n2\n3\n", "cursor at row 1,");
    assert_has!(results[1], "1\n2nd\n3\n", "cursor at row 2,");
    assert!(world.read("numbers").starts_with("1\n2nd\n3\n"));

    let results = converse(&world, "less numbers", &["G", "q"]);
    assert!(results[1].contains("100\n(END)") && !results[1].contains("2nd"), "{}", results[1]);

    let results = converse(&world, "top", &["q"]);
    assert_has!(results[0], "load average", "COMMAND", "[job j1: running]");
    assert_has!(results[1], "[job j1: exit 0]");
}
