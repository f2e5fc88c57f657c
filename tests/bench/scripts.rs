//! What a Script costs on each engine, in a worker and in a thread. `--features v8` adds V8.

use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use troupe_actors::provider::{
    Block, Failure, Message, ModelResponse, Provider, Request, ToolCall,
};
use troupe_actors::tools::{Access, ToolError};
use troupe_actors::{Config, Outcome, Runtime, RuntimeOptions, SessionOptions};
use troupe_sandbox::{
    Engine, EngineKind, Event, Input, Limits, Program, ProgramOutcome, ThreadEngine, WorkerEngine,
};

use crate::measure::{report, size};

const RUNS: usize = 101;
const MEMORY: usize = 256 << 20;
/// Simulates the model's turn, during which an engine prepares its next context.
const PAUSE: Duration = Duration::from_millis(10);

const EMPTY: (&str, usize) = ("", 0);
const CALLS: (&str, usize) = ("for (let i = 0; i < 200; i++) await tools.Nop({})", 200);

const ENGINES: &[(&str, EngineKind)] = &[
    ("quickjs", EngineKind::QuickJs),
    #[cfg(feature = "v8")]
    ("v8", EngineKind::V8),
];

pub(crate) fn run() {
    let tokio = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let tokio = tokio.unwrap();
    for &(name, kind) in ENGINES {
        for (place, workers) in [("a worker", 1), ("a thread", 0)] {
            println!("{name} in {place}");
            let engine = || -> Box<dyn Engine> {
                match workers {
                    0 => Box::new(ThreadEngine::new(kind, MEMORY)),
                    _ => Box::new(WorkerEngine::new(kind, MEMORY, workers)),
                }
            };
            let warm = engine();
            time_script(&*warm, EMPTY);
            repeat("sandbox, empty", PAUSE, || time_script(&*warm, EMPTY));
            repeat("sandbox, empty, no pause", Duration::ZERO, || time_script(&*warm, EMPTY));
            repeat("sandbox, empty, cold", PAUSE, || time_script(&*engine(), EMPTY));
            repeat("sandbox, 200 calls", PAUSE, || time_script(&*warm, CALLS));
            let settings = [format!("script.engine={name}"), format!("script.workers={workers}")];
            report("  runtime, empty", tokio.block_on(time_turns(&settings, EMPTY)));
            report("  runtime, 200 calls", tokio.block_on(time_turns(&settings, CALLS)));
        }
    }
}

fn repeat(what: &str, pause: Duration, mut time: impl FnMut() -> Duration) {
    let run = |_| {
        std::thread::sleep(pause);
        time()
    };
    report(&format!("  {what}"), (0..size(RUNS, 1)).map(run).collect());
}

/// Times a Script from start to end, under a host that answers each call at once.
fn time_script(engine: &dyn Engine, (source, calls): (&str, usize)) -> Duration {
    let limits = Limits { cpu: Duration::from_secs(60), memory: MEMORY, concurrency: 64 };
    let source = source.into();
    let tools = vec!["Nop".into()];
    let program = Program { source, tools, store: Vec::new(), seed: 1, now: 0, limits };
    let (sender, events) = mpsc::channel();
    let started = Instant::now();
    let isolate = engine.start(program, Box::new(move |event| drop(sender.send(event)))).unwrap();
    let mut made = 0;
    loop {
        match events.recv().unwrap() {
            Event::Call { call, .. } => {
                made += 1;
                isolate.send(Input::Settled { call, result: Ok("null".into()), now: 0 });
            }
            Event::Ended(ending) => {
                assert_eq!((ending, made), (ProgramOutcome::default(), calls));
                return started.elapsed();
            }
            _ => {}
        }
    }
}

/// Times the gap from each response with a Script to the next request, with the journal on disk.
async fn time_turns(settings: &[String], script: (&'static str, usize)) -> Vec<Duration> {
    let folder = tempfile::tempdir().unwrap();
    let times = Arc::default();
    let settings = [settings, &["model=bench/model".into(), "tool_mode=script".into()]].concat();
    let config = Config::load(folder.path(), &settings).unwrap();
    let nop = |_: serde_json::Map<String, Value>, _| async { Ok::<_, ToolError>(0) };
    let model = TimingModel { script, responded: Mutex::new(None), times: Arc::clone(&times) };
    let options = RuntimeOptions::new(folder.path(), config, [])
        .function("Nop", "Does nothing.", Access::Reads, nop)
        .provider("bench", model);
    let runtime = Runtime::start(options.script_workers()).await.unwrap();
    for _ in 0..size(RUNS, 1) {
        let session = runtime.open(SessionOptions::default().cwd(folder.path())).await.unwrap();
        assert_eq!(session.run("go").await.unwrap().outcome, Outcome::Done);
        session.stop().await.unwrap();
    }

    std::mem::take(&mut times.lock().unwrap())
}

/// A model that calls one Script, and times it.
struct TimingModel {
    script: (&'static str, usize),
    responded: Mutex<Option<Instant>>,
    times: Arc<Mutex<Vec<Duration>>>,
}

impl Provider for TimingModel {
    async fn respond(&self, request: Request) -> Result<ModelResponse, Failure> {
        let responded = self.responded.lock().unwrap().take();
        if let Some(responded) = responded {
            self.times.lock().unwrap().push(responded.elapsed());
            let Some(told @ Message::User(_)) = request.messages().last() else { panic!() };
            let expected = format!("Script succeeded, {} calls", self.script.1);
            assert!(format!("{told:?}").contains(&expected), "{told:?}");
            return Ok(ModelResponse::new([Block::Text {
                text: "done".into(),
                native: Default::default(),
            }]));
        }

        tokio::time::sleep(PAUSE).await;
        let arguments = json!({"script": format!("{};", self.script.0)}).to_string();
        let call = ToolCall { name: "Script".into(), arguments, ..ToolCall::default() };
        *self.responded.lock().unwrap() = Some(Instant::now());
        Ok(ModelResponse::new([Block::Call(call)]))
    }
}
