//! A web site on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub struct Site {
    /// Such as `127.0.0.1:4000`.
    pub address: String,
    visits: Arc<AtomicUsize>,
}

impl Site {
    /// `page` is given each path, and gives the status, the headers and the body.
    pub fn start(page: impl Fn(&str) -> (u16, String, Vec<u8>) + Send + 'static) -> Self {
        let (listener, visits) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<AtomicUsize>::default());
        let site =
            Self { address: listener.local_addr().unwrap().to_string(), visits: visits.clone() };
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                visits.fetch_add(1, Ordering::SeqCst);
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
                let (status, headers, body) =
                    page(head.first().and_then(|it| it.split(' ').nth(1)).unwrap_or("/"));
                let head = format!(
                    "HTTP/1.1 {status} X\r\n{headers}\r\nContent-Length: {}\r\n\r\n",
                    body.len()
                );
                let _ = stream.write_all(&[head.into_bytes(), body].concat());
            }
        });
        site
    }

    /// How many connections it has had.
    pub fn visits(&self) -> usize {
        self.visits.load(Ordering::SeqCst)
    }
}
