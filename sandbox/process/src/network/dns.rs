//! A name server for programs that use no HTTP proxy, such as database clients and the JVM.
//!
//! A real DNS lookup could itself leak data. So each name is given a placeholder address, and a
//! connection to that address is checked and then made by name.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::Mutex;

use crate::lock;

pub(crate) const PORT: u16 = 53;
/// Makes the C library query over TCP, whose connections the sandbox sees, and without adding
/// search domains.
pub(crate) const RESOLVER_OPTIONS: &str = "use-vc ndots:0";
/// The first placeholder address. Its block is reserved for network tests (RFC 2544).
const FIRST_ADDRESS: u32 = Ipv4Addr::new(198, 19, 0, 1).to_bits();
const MAX_NAMES: usize = 10_000;
const HEADER_BYTES: usize = 12;
const TYPE_A: [u8; 2] = [0, 1];
const NO_SUCH_NAME: u8 = 3;

/// The names that one sandbox has looked up.
#[derive(Default)]
pub(crate) struct NameTable(Mutex<Vec<String>>);

impl NameTable {
    /// The name that `address` stands for.
    pub(crate) fn name_of(&self, address: Ipv4Addr) -> Option<String> {
        let index = address.to_bits().checked_sub(FIRST_ADDRESS)?;
        lock(&self.0).get(index as usize).cloned()
    }

    /// Answers the queries on `stream` until it ends.
    pub(crate) fn serve(&self, mut stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        loop {
            let mut length = [0; 2];
            stream.read_exact(&mut length)?;
            let mut query = vec![0; u16::from_be_bytes(length).into()];
            stream.read_exact(&mut query)?;
            let answer = self.answer(&query).ok_or(io::ErrorKind::InvalidData)?;
            stream.write_all(&[&(answer.len() as u16).to_be_bytes()[..], &answer].concat())?;
        }
    }

    fn address_of(&self, name: &str) -> Option<Ipv4Addr> {
        let own_name = rustix::system::uname().nodename().to_string_lossy().to_lowercase();
        if name == own_name || name.ends_with(".localhost") {
            return Some(Ipv4Addr::LOCALHOST);
        }
        if name.ends_with(".invalid") || !matches!(url::Host::parse(name), Ok(url::Host::Domain(_)))
        {
            return None;
        }

        let mut names = lock(&self.0);
        let index = names.iter().position(|known| known == name).unwrap_or(names.len());
        if index == names.len() && index < MAX_NAMES {
            names.push(name.into());
        }
        (index < MAX_NAMES).then(|| Ipv4Addr::from_bits(FIRST_ADDRESS + index as u32))
    }

    /// Builds the response to `query`, in the format of RFC 1035, section 4.1.
    fn answer(&self, query: &[u8]) -> Option<Vec<u8>> {
        let mut labels = Vec::new();
        let mut end = HEADER_BYTES;
        while let length @ 1.. = usize::from(*query.get(end)?) {
            labels.push(str::from_utf8(query.get(end + 1..end + 1 + length)?).ok()?);
            end += 1 + length;
        }

        // The name is followed by its terminating zero, a type and a class.
        let question = query.get(HEADER_BYTES..end + 5).filter(|question| question.len() <= 260)?;
        let address = self.address_of(&labels.join(".").to_lowercase());
        let record = address.filter(|_| query[end + 1..end + 3] == TYPE_A);
        let code = if address.is_some() { 0 } else { NO_SUCH_NAME };

        // The flags say that this is a response, with recursion.
        let mut answer = vec![query[0], query[1], 0x81, 0x80 | code];
        answer.extend([0, 1, 0, u8::from(record.is_some()), 0, 0, 0, 0]);
        answer.extend(question);
        if let Some(address) = record {
            // The record points to the question's name, has type A and class IN, and lasts 60
            // seconds.
            answer.extend([0xc0, HEADER_BYTES as u8, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4]);
            answer.extend(address.octets());
        }
        Some(answer)
    }
}
