//! Reading a file that may be any size, and making folders for what is private.

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use bytesize::ByteSize;

/// The most that a file of settings, rows or certificates may hold.
const MAX_BYTES: u64 = 64 << 20;

/// Reads a file that a user names, such as a file of settings, up to a generous limit.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    read_at_most(path, MAX_BYTES)
}

/// Reads a file. More than `max_bytes` is [`ErrorKind::FileTooLarge`], from a pipe or a device too.
pub fn read_at_most(path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let mut bytes = Vec::new();
    let is_too_large = file.metadata()?.len() > max_bytes
        || file.take(max_bytes + 1).read_to_end(&mut bytes)? as u64 > max_bytes;
    if is_too_large {
        let problem = format!("it is over {:.0}", ByteSize(max_bytes).display().iec());
        return Err(io::Error::new(ErrorKind::FileTooLarge, problem));
    }
    Ok(bytes)
}

/// Makes `folder` and any that are missing above it, readable by the user alone.
pub fn make_private_folder(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_itself_is_read_and_one_byte_more_is_not() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, [7; 2048]).unwrap();
        assert_eq!(read_at_most(file.path(), 2048).unwrap(), [7; 2048]);
        assert_eq!(read_at_most(file.path(), 2047).unwrap_err().kind(), ErrorKind::FileTooLarge);
        let endless = read_at_most("/dev/zero".as_ref(), 2048).unwrap_err();
        assert_eq!(endless.to_string(), "it is over 2 KiB");
    }
}
