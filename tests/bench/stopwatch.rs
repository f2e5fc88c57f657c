//! A model server that only plays its turns and records the time. The kit's server validates each
//! request, which takes longer than the turns that are measured here.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Command;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use troupe_testkit::{Api, Request, Turn, World, events};

use crate::processes::Process;

pub(crate) struct Stopwatch {
    pub(crate) url: String,
    serving: JoinHandle<Log>,
    watched: std::sync::mpsc::Sender<Process>,
}

#[derive(Default)]
struct Log {
    /// When each request had arrived whole, and when its response was about to be sent.
    times: Vec<(Instant, Instant)>,
    last: Vec<u8>,
    peak_kilobytes: u64,
}

/// The measurements of one run of `troupe exec`.
pub(crate) struct RunTimings {
    /// The time from the start of the process to its first request.
    pub(crate) start: Duration,
    /// The time from each response to the next request.
    pub(crate) turns: Vec<Duration>,
    pub(crate) whole: Duration,
    /// The main process's peak resident memory, up to the last request.
    pub(crate) peak_kilobytes: u64,
    pub(crate) last: Request,
}

impl Stopwatch {
    /// Plays `turns` on one connection, followed by a final answer.
    pub(crate) fn serve(turns: impl IntoIterator<Item = Turn>) -> Self {
        Self::serve_with_delay(turns, Duration::ZERO)
    }

    /// Like `serve`, but delays the first response by `delay`.
    pub(crate) fn serve_with_delay(turns: impl IntoIterator<Item = Turn>, delay: Duration) -> Self {
        let respond = |(number, turn): (usize, Turn)| {
            let body = events(Api::Messages, &turn, &format!("signed-{number}"), false).concat();
            let head = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length";
            format!("{head}: {}\r\n\r\n{body}", body.len())
        };
        let turns = turns.into_iter().chain([Turn::text("done")]);
        let responses = Vec::from_iter(turns.enumerate().map(respond));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (watched, process) = std::sync::mpsc::channel::<Process>();
        let serving = std::thread::spawn(move || {
            let socket = listener.accept().unwrap().0;
            let mut log = Log::default();
            socket.set_nodelay(true).unwrap();
            let mut reader = BufReader::new(&socket);
            for (number, response) in (1..).zip(&responses) {
                read_body(&mut reader, &mut log.last);
                let arrived = Instant::now();
                if number == 1 {
                    std::thread::sleep(delay);
                }
                if number == responses.len() {
                    log.peak_kilobytes = process.recv().unwrap().status("VmHWM");
                }

                log.times.push((arrived, Instant::now()));
                (&socket).write_all(response.as_bytes()).unwrap();
            }

            log
        });
        Self { url, serving, watched }
    }

    /// Runs `troupe exec` with `args` against this server.
    pub(crate) fn exec(self, world: &World, args: &[&str]) -> RunTimings {
        let mut command = world.exec_command(args);
        command.env("ANTHROPIC_BASE_URL", &self.url);
        self.time(command)
    }

    /// Runs `command`, which must send its requests to this server.
    pub(crate) fn time(self, mut command: Command) -> RunTimings {
        let log = tempfile::NamedTempFile::new().unwrap();
        command
            .stdout(log.as_file().try_clone().unwrap())
            .stderr(log.as_file().try_clone().unwrap());
        let started = Instant::now();
        let mut child = command.spawn().unwrap();
        self.watched.send(Process(child.id())).unwrap();
        let status = child.wait().unwrap();
        let whole = started.elapsed();
        assert!(status.success(), "{:.3000}", std::fs::read_to_string(log.path()).unwrap());

        let Log { times, last, peak_kilobytes } = self.serving.join().unwrap();
        RunTimings {
            start: times[0].0 - started,
            turns: times.windows(2).map(|pair| pair[1].0 - pair[0].1).collect(),
            whole,
            peak_kilobytes,
            last: Request::new("/v1/messages".into(), Default::default(), last),
        }
    }
}

fn read_body(reader: &mut impl BufRead, body: &mut Vec<u8>) {
    let head = reader.lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let length = head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).last();
    body.resize(length.unwrap(), 0);
    Read::read_exact(reader, body).unwrap();
}
