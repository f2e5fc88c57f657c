//! Tiny tasks for `troupe factory`, and the turns of a simulated model that passes or fails them.

use crate::{Finished, Request, Running, Turn, World};

const INSTRUCTION: &str = "Copy the clue to /app/answer.txt. This is ";
const TEST: &str =
    "cmp -s /app/answer.txt /tests/expected.txt && reward=1 || echo 'the answer is wrong'
echo ${reward:-0} > /logs/verifier/reward.txt
";

impl World {
    /// Writes `count` tasks in Harbor's layout, as `tasks/task-1` and so on.
    pub fn write_tasks(&self, count: usize) {
        for number in 1..=count {
            let task = format!("task-{number}");
            let clue = format!("clue-of-{number}\n");
            let write = |name, content: &str| self.write(&format!("tasks/{task}/{name}"), content);
            write("task.toml", "");
            write("instruction.md", &format!("{INSTRUCTION}{task}."));
            write("environment/clue.txt", &clue);
            write("tests/expected.txt", &clue);
            write("tests/test.sh", TEST);
            write("solution/solve.sh", "cp /app/clue.txt /app/answer.txt");
        }
    }

    /// Starts `troupe factory` with `line` split at spaces, and this world's model as the default.
    pub fn start_factory(&self, line: &str) -> Running {
        let model = format!("model={}", self.model());
        Running::start(self.troupe(&["factory", "--set", &model]).args(line.split(' ')))
    }

    pub fn factory(&self, line: &str) -> Finished {
        self.start_factory(line).wait()
    }
}

impl Request {
    /// Returns the number of the task, if this request belongs to a trial.
    pub fn task_number(&self) -> Option<usize> {
        self.prompt().rsplit_once("task-")?.1.strip_suffix('.')?.parse().ok()
    }

    /// Returns the next turn of a trial. The first turn writes a right or a wrong answer.
    pub fn trial_turn(&self, is_right: bool) -> Turn {
        let answer =
            if is_right { format!("clue-of-{}", self.task_number().unwrap()) } else { "?".into() };
        match self.turn() {
            1 => Turn::script(&format!(
                r"await tools.Create({{file_path: 'answer.txt', content: '{answer}\n'}})"
            )),
            _ => Turn::text("done"),
        }
    }
}
