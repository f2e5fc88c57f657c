//! A web site on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub struct Site {
    /// Such as `127.0.0.1:4000`.
    pub address: String,
    visits: Arc<AtomicUsize>,
}

/// One request.
pub struct Visit {
    pub path: String,
    /// Its first line and its headers.
    pub head: String,
    pub body: String,
}

impl Site {
    /// `page` is given each path, and gives the status, the headers and the body.
    pub fn start(page: impl Fn(&str) -> (u16, String, Vec<u8>) + Send + 'static) -> Self {
        Self::answering(move |visit| page(&visit.path))
    }

    /// The same, but `page` is given the whole request.
    pub fn answering(page: impl Fn(&Visit) -> (u16, String, Vec<u8>) + Send + 'static) -> Self {
        let (listener, visits) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<AtomicUsize>::default());
        let site =
            Self { address: listener.local_addr().unwrap().to_string(), visits: visits.clone() };
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                visits.fetch_add(1, Ordering::SeqCst);
                let (status, headers, body) = page(&Visit::read(BufReader::new(&stream)));
                let head = format!(
                    "HTTP/1.1 {status} X\r\n{headers}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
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

impl Visit {
    fn read(mut reader: impl BufRead) -> Self {
        let lines = reader.by_ref().lines().map_while(Result::ok);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let length =
            head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = String::new();
        let _ = reader.take(length.unwrap_or(0)).read_to_string(&mut body);
        let path = head.first().and_then(|it| it.split(' ').nth(1)).unwrap_or("/").into();
        Self { path, head: head.join("\n"), body }
    }
}
