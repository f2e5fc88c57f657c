//! A web site on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// A mock web server, which handles one request at a time.
pub struct Site {
    /// Such as `127.0.0.1:4000`.
    pub address: String,
    visits: Arc<AtomicUsize>,
}

/// A request that the site received.
pub struct SiteRequest {
    pub path: String,
    /// The request line and the headers.
    pub head: String,
    pub body: String,
}

impl Site {
    /// Starts a site. `page` maps a path to the status, the headers and the body of the response.
    pub fn start(page: impl Fn(&str) -> (u16, String, Vec<u8>) + Send + 'static) -> Self {
        Self::start_with_handler(move |visit| page(&visit.path))
    }

    /// Like [`Site::start`], but `page` receives the whole request.
    pub fn start_with_handler(
        page: impl Fn(&SiteRequest) -> (u16, String, Vec<u8>) + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let visits = Arc::<AtomicUsize>::default();
        let site =
            Self { address: listener.local_addr().unwrap().to_string(), visits: visits.clone() };
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                visits.fetch_add(1, Ordering::SeqCst);
                let (status, headers, body) = page(&SiteRequest::read(BufReader::new(&stream)));
                let head = format!(
                    "HTTP/1.1 {status} X\r\n{headers}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                    body.len()
                );
                let _ = stream.write_all(&[head.into_bytes(), body].concat());
            }
        });
        site
    }

    /// Returns the number of connections so far.
    pub fn connections(&self) -> usize {
        self.visits.load(Ordering::SeqCst)
    }
}

impl SiteRequest {
    fn read(mut reader: impl BufRead) -> Self {
        let lines = reader.by_ref().lines().map_while(Result::ok);
        let head = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
        let length =
            head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
        let mut body = String::new();
        let _ = reader.take(length.unwrap_or(0)).read_to_string(&mut body);
        let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or("/").into();
        Self { path, head: head.join("\n"), body }
    }
}
