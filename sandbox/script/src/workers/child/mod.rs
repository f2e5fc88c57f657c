//! The main loop of a worker process.

pub(crate) mod confine;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use bincode::Decode;
use rustix::event::{PollFd, PollFlags, poll};

use crate::workers::frame::{self, FrameDecoder, READ_BYTES};
use crate::workers::launch::{SHORTAGE_EXIT_CODE, WORKER_NAME, is_shortage};
use crate::workers::message::{HostToWorker, ProgramId, WorkerConfig, WorkerToHost};
use crate::{Engine, Event, ProgramOutcome, ThreadEngine, lock};

/// The longest that a call is buffered. A program nearly always goes idle just after a call, and
/// sending both events together wakes the host once.
const CALL_DELAY: Duration = Duration::from_millis(2);

/// Sees each event on its program's thread. Tests use this hook to make a worker misbehave.
pub(crate) type EventHook = fn(&mut Event);

/// Returns at once, unless this process was started by [`WorkerEngine`](crate::WorkerEngine). A worker runs
/// programs until its host is gone, and then exits. Call this first in `main`.
pub fn serve_if_worker() {
    serve_with(|_| {});
}

#[allow(unsafe_code, reason = "std's exit runs destructors under the engines' threads")]
pub(crate) fn serve_with(event_hook: EventHook) {
    if std::env::args_os().next().is_some_and(|name| name == WORKER_NAME) {
        let code = match serve(event_hook) {
            Ok(()) => 0,
            Err(error) if is_shortage(&error) => SHORTAGE_EXIT_CODE,
            Err(_) => 1,
        };
        // SAFETY: `_exit` only ends the process.
        unsafe { libc::_exit(code) }
    }
}

fn serve(event_hook: EventHook) -> io::Result<()> {
    confine::close_inherited_descriptors();
    let socket = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let write_socket = socket.try_clone()?;
    let mut reader =
        HostReader { socket, decoder: FrameDecoder::default(), buffer: vec![0; READ_BYTES] };
    let Some(WorkerConfig { kind, memory, time_zone }) = reader.next()? else { return Ok(()) };

    confine::load_time_zone(&time_zone);
    let confinement = confine::lock_down();
    let host = HostWriter::start(write_socket)?;
    let threads = ThreadEngine::new(kind, memory);
    threads.prepare();
    host.send(&WorkerToHost::Ready(confinement));

    let mut isolates = HashMap::new();
    let (ended_sender, ended) = mpsc::channel();
    while let Some(message) = reader.next()? {
        for id in ended.try_iter() {
            isolates.remove(&id);
        }

        match message {
            HostToWorker::Start(id, program) => {
                let Ok(thread) = threads.reserve(program.limits.memory) else {
                    host.send(&WorkerToHost::NoThread(id));
                    continue;
                };
                let mut forwarder = EventForwarder {
                    id,
                    host: host.clone(),
                    ended_sender: ended_sender.clone(),
                    has_ended: false,
                };
                let events = Box::new(move |mut event| {
                    event_hook(&mut event);
                    forwarder.forward(event);
                });
                let host = host.clone();
                let on_abandon = Box::new(move || _ = host.send(&WorkerToHost::Stuck(id)));
                isolates.insert(id, thread.start(program, events, on_abandon));
            }
            HostToWorker::Input(id, input) => {
                if let Some(isolate) = isolates.get(&id) {
                    isolate.send(input);
                }
            }
            HostToWorker::Halt(id) => {
                if let Some(isolate) = isolates.get(&id) {
                    isolate.halt();
                }
            }
            HostToWorker::Ping => _ = host.send(&WorkerToHost::Pong),
        }
    }
    Ok(())
}

struct HostReader {
    socket: File,
    decoder: FrameDecoder,
    buffer: Vec<u8>,
}

impl HostReader {
    /// Blocks for the next message. Returns `None` if the host is gone.
    fn next<T: Decode<()>>(&mut self) -> io::Result<Option<T>> {
        loop {
            if let Some(message) = self.decoder.next().map_err(io::Error::other)? {
                return Ok(Some(message));
            }
            // Polling first, because a thread blocked in `read` is also woken each time the host
            // reads.
            let _ = poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], None);
            match self.socket.read(&mut self.buffer) {
                Ok(0) => return Ok(None),
                Ok(count) => self.decoder.push(&self.buffer[..count]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }
}

struct HostWriter {
    socket: Mutex<BufWriter<File>>,
    /// Asks the flushing thread to flush the socket soon.
    flush_request: mpsc::SyncSender<()>,
}

impl HostWriter {
    fn start(socket: File) -> io::Result<Arc<Self>> {
        let (flush_request, flush_requests) = mpsc::sync_channel(1);
        let host = Arc::new(Self { socket: Mutex::new(BufWriter::new(socket)), flush_request });
        let flushed = host.clone();
        std::thread::Builder::new().name("script calls".into()).spawn(move || {
            for () in flush_requests {
                std::thread::sleep(CALL_DELAY);
                let _ = lock(&flushed.socket).flush();
            }
        })?;
        Ok(host)
    }

    /// Sends `message`, and returns whether it fitted in a frame. Write errors are ignored, because
    /// the reader notices when the host is gone.
    fn send(&self, message: &WorkerToHost) -> bool {
        let Ok(frame) = frame::encode(message) else { return false };
        let mut socket = lock(&self.socket);
        let _ = socket.write_all(&frame);
        match message {
            WorkerToHost::Event(_, Event::Call { .. }) => _ = self.flush_request.try_send(()),
            _ => _ = socket.flush(),
        }
        true
    }
}

/// Forwards one program's events to the host, and makes sure that the last is an ending.
struct EventForwarder {
    id: ProgramId,
    host: Arc<HostWriter>,
    ended_sender: mpsc::Sender<ProgramId>,
    has_ended: bool,
}

impl EventForwarder {
    fn forward(&mut self, event: Event) {
        self.has_ended = matches!(event, Event::Ended(_));
        if !self.host.send(&WorkerToHost::Event(self.id, event)) {
            self.host.send(&WorkerToHost::TooLarge(self.id));
        }
    }
}

impl Drop for EventForwarder {
    fn drop(&mut self) {
        if !self.has_ended {
            let error = "The JavaScript engine crashed.";
            self.forward(Event::Ended(ProgramOutcome::failed(error)));
        }
        let _ = self.ended_sender.send(self.id);
    }
}
