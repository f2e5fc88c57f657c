//! Finds a project's toolchains and test commands in its top-level files. Nothing is run.

use std::path::Path;

use serde_json::Value;
use troupe_context::ProjectFiles;
use troupe_core::text;
use troupe_journal::disk;

use crate::workspace::Workspace;

const MAX_FILE_BYTES: u64 = 256 << 10;
const QUOTE_CHARS: usize = 80;

/// The toolchains that one file shows: the file, the toolchain's name, and its test command. Only
/// the first row with a name counts.
const SIMPLE_TOOLCHAINS: [(&str, &str, &str); 15] = [
    ("Cargo.toml", "Rust", "cargo test"),
    ("go.mod", "Go", "go test ./..."),
    ("mvnw", "Maven", "./mvnw test"),
    ("pom.xml", "Maven", "mvn test"),
    ("gradlew", "Gradle", "./gradlew test"),
    ("build.gradle", "Gradle", "gradle test"),
    ("build.gradle.kts", "Gradle", "gradle test"),
    (".rspec", "Ruby", "bundle exec rspec"),
    ("mix.exs", "Elixir", "mix test"),
    ("deno.json", "Deno", "deno test"),
    ("Package.swift", "Swift", "swift test"),
    ("build.sbt", "Scala", "sbt test"),
    ("phpunit.xml", "PHP", "vendor/bin/phpunit"),
    ("phpunit.xml.dist", "PHP", "vendor/bin/phpunit"),
    ("MODULE.bazel", "Bazel", "bazel test //..."),
];
/// The toolchains whose file does not show how to test.
const TOOLCHAINS_WITHOUT_TESTS: [(&str, &str); 5] = [
    ("CMakeLists.txt", "CMake"),
    ("meson.build", "Meson"),
    ("configure.ac", "Autotools"),
    ("Gemfile", "Ruby"),
    ("composer.json", "PHP"),
];
/// The programs that run named tasks: the program, and the names that its file can have.
const TASK_RUNNERS: [(&str, &[&str]); 2] =
    [("make", &["GNUmakefile", "makefile", "Makefile"]), ("just", &["justfile", "Justfile"])];
const NODE_LOCK_FILES: [(&str, &str); 4] =
    [("pnpm-lock.yaml", "pnpm"), ("yarn.lock", "yarn"), ("bun.lock", "bun"), ("bun.lockb", "bun")];
const PYTHON_FILES: [&str; 7] = [
    "pyproject.toml",
    "setup.py",
    "setup.cfg",
    "tox.ini",
    "pytest.ini",
    "requirements.txt",
    "requirements-dev.txt",
];
const PYTHON_LOCK_FILES: [(&str, &str); 3] =
    [("uv.lock", "uv"), ("poetry.lock", "poetry"), ("pdm.lock", "pdm")];

/// A folder in which to look. Among `names`, a folder's name ends with a slash.
pub(super) struct ListedFolder<'a> {
    pub(super) workspace: &'a Workspace,
    pub(super) folder: &'a Path,
    pub(super) names: Vec<String>,
}

impl ListedFolder<'_> {
    fn has(&self, name: &str) -> bool {
        self.names.iter().any(|found| found == name)
    }

    fn read(&self, name: &str) -> Option<String> {
        let path = self.folder.join(name);
        if !self.has(name) || !self.workspace.permissions.may_open(&path) {
            return None;
        }
        Some(text::decode(&disk::read_at_most(&path, MAX_FILE_BYTES).ok()?).into())
    }

    fn is_installed(&self, program: &str) -> bool {
        program.contains('/') || self.workspace.host_env.find_program(program).is_some()
    }

    /// The program of the first of `lock_files` that the project has.
    fn package_manager(&self, lock_files: &[(&str, &'static str)]) -> Option<&'static str> {
        lock_files.iter().find(|(file, _)| self.has(file)).map(|(_, program)| *program)
    }
}

struct Toolchain {
    name: &'static str,
    test_command: Option<String>,
    remarks: Vec<String>,
}

impl Toolchain {
    fn new(name: &'static str, test_command: Option<String>) -> Self {
        Self { name, test_command, remarks: Vec::new() }
    }

    fn describe(mut self, top: &ListedFolder<'_>) -> String {
        let mut line = self.name.to_owned();
        if let Some(command) = &self.test_command {
            line += &format!(", tests: `{command}`");
            let program = command.split(' ').find(|word| !word.contains('=')).unwrap_or_default();
            if !top.is_installed(program) {
                self.remarks.push(format!("{program} is not installed"));
            }
        }
        if !self.remarks.is_empty() {
            line += &format!(" ({})", self.remarks.join("; "));
        }
        line
    }
}

/// Returns a line for each toolchain.
pub(super) fn describe(top: &ListedFolder<'_>) -> Vec<String> {
    let mut toolchains = Vec::from_iter([node(top), python(top)].into_iter().flatten());
    let with_tests = SIMPLE_TOOLCHAINS.map(|(file, name, command)| (file, name, Some(command)));
    let without_tests = TOOLCHAINS_WITHOUT_TESTS.map(|(file, name)| (file, name, None));
    for (file, name, command) in with_tests.into_iter().chain(without_tests) {
        if top.has(file) && toolchains.iter().all(|known| known.name != name) {
            toolchains.push(Toolchain::new(name, command.map(str::to_owned)));
        }
    }
    for (program, files) in TASK_RUNNERS {
        toolchains.extend(task_runner(top, program, files));
    }
    toolchains.into_iter().map(|toolchain| toolchain.describe(top)).collect()
}

fn node(top: &ListedFolder<'_>) -> Option<Toolchain> {
    let package: Value = serde_json::from_str(&top.read("package.json")?).unwrap_or_default();
    let declared = package["packageManager"].as_str().and_then(|name| name.split('@').next());
    let known = NODE_LOCK_FILES.iter().map(|(_, name)| *name).find(|name| declared == Some(name));
    let manager = known.or_else(|| top.package_manager(&NODE_LOCK_FILES)).unwrap_or("npm");

    let mut toolchain = Toolchain::new("Node", None);
    // `npm init` writes a script that only says that there are no tests.
    let script = package["scripts"]["test"].as_str();
    if let Some(script) = script.filter(|script| !script.contains("no test specified")) {
        // `bun test` is Bun's own runner, and not the script.
        let verb = if manager == "bun" { "run test" } else { "test" };
        toolchain.test_command = Some(format!("{manager} {verb}"));
        toolchain.remarks.push(format!("runs `{}`", text::first_line(script, QUOTE_CHARS)));
    }

    let has_dependencies = ["dependencies", "devDependencies"]
        .iter()
        .any(|key| package[key].as_object().is_some_and(|names| !names.is_empty()));
    let mut folders = top.folder.ancestors();
    let is_installed =
        top.has(".pnp.cjs") || folders.any(|folder| folder.join("node_modules").exists());
    if has_dependencies && !is_installed {
        toolchain.remarks.push(format!("needs `{manager} install` first"));
    }
    Some(toolchain)
}

fn python(top: &ListedFolder<'_>) -> Option<Toolchain> {
    let contents = Vec::from_iter(PYTHON_FILES.iter().filter_map(|file| top.read(file)));
    if contents.is_empty() {
        return None;
    }

    let has_python = |path: &String| top.folder.join(path).exists();
    let environment = [".venv", "venv"].map(|folder| format!("{folder}/bin/python"));
    let manager = top.package_manager(&PYTHON_LOCK_FILES).filter(|name| top.is_installed(name));
    let python = match (environment.into_iter().find(has_python), manager) {
        (Some(python), _) => python,
        (None, Some(manager)) => format!("{manager} run python"),
        // With no environment the package is not installed, or not this copy of it.
        (None, None) if top.has("src/") => "PYTHONPATH=src python3".into(),
        (None, None) => "python3".into(),
    };

    let uses_pytest =
        top.has("conftest.py") || contents.iter().any(|content| content.contains("pytest"));
    let mut toolchain = Toolchain::new("Python", None);
    if top.has("manage.py") && !uses_pytest {
        toolchain.test_command = Some(format!("{python} manage.py test"));
    } else if uses_pytest {
        toolchain.test_command = Some(format!("{python} -m pytest"));
        let has_pytest = match python.strip_suffix("/python") {
            Some(bin) => top.folder.join(bin).join("pytest").exists(),
            None => manager.is_some() || top.is_installed("pytest"),
        };
        if !has_pytest {
            toolchain.remarks.push("pytest may not be installed".into());
        }
    } else {
        toolchain.remarks.push(python);
    }
    Some(toolchain)
}

fn task_runner(top: &ListedFolder<'_>, program: &'static str, files: &[&str]) -> Option<Toolchain> {
    let content = files.iter().find_map(|file| top.read(file))?;
    let has_task = |task: &&str| content.lines().any(|line| defines_task(line, task));
    let task = ["test", "check", "tests"].into_iter().find(has_task);
    Some(Toolchain::new(program, task.map(|task| format!("{program} {task}"))))
}

/// Whether `line` of a Makefile or a justfile starts the rule for `task`.
fn defines_task(line: &str, task: &str) -> bool {
    let Some((targets, rest)) = line.split_once(':') else { return false };
    let is_rule = !line.starts_with(['\t', ' ', '#']) && !rest.starts_with('=');
    is_rule && !targets.contains('=') && targets.split(' ').any(|target| target == task)
}
