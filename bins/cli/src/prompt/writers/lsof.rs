//! Lists processes and their file descriptors with `ps` and `lsof`, since macOS has no `/proc`.

use super::{Process, is_in_our_session};

/// One descriptor of one process.
#[derive(Default)]
struct OpenFile<'a> {
    process: i32,
    descriptor: u32,
    access: &'a str,
    /// For a pipe or a Unix socket, the kernel's handle of this end.
    device: &'a str,
    /// For a pipe or a Unix socket, `->` and the handle of the other end. For a FIFO, its path.
    name: &'a str,
}

#[cfg(not(target_os = "linux"))]
pub(super) fn processes(own_id: i32) -> Option<Vec<Process>> {
    let run = |program: &str, arguments: &[&str]| {
        let output =
            std::process::Command::new(program).args(arguments).env_clear().output().ok()?;
        Some(String::from_utf8_lossy(&output.stdout).into_owned())
    };
    let ps = run("/bin/ps", &["-axww", "-o", "pid=", "-o", "ppid=", "-o", "stat=", "-o", "args="])?;
    let lsof = run("/usr/sbin/lsof", &["-lnPw", "-d", "0-1023", "-F", "pfadn"])?;
    parse(&ps, &lsof, own_id)
}

fn parse(ps: &str, lsof: &str, own_id: i32) -> Option<Vec<Process>> {
    let files = open_files(lsof);
    let ours = files.iter().find(|file| file.process == own_id && file.descriptor == 0)?;
    let peer = ours.name.strip_prefix("->").and_then(|rest| rest.split(',').next());
    let is_write_end = |file: &OpenFile<'_>| match peer {
        Some(handle) => file.device == handle,
        None => ours.name.starts_with('/') && file.name == ours.name && file.access != "r",
    };
    let is_ours = |file: &OpenFile<'_>| match peer {
        Some(_) => file.device == ours.device,
        None => file.name == ours.name,
    };

    let read_process = |line: &str| {
        let mut words = line.split_whitespace();
        let id = words.next()?.parse().ok()?;
        let parent = words.next()?.parse().ok()?;
        // A process that has exited, or is exiting, holds nothing.
        if words.next()?.contains(['Z', 'E']) {
            return None;
        }
        let mut process = Process {
            id,
            parent,
            name: words.next()?.rsplit('/').next()?.into(),
            is_in_our_session: is_in_our_session(id),
            ..Process::default()
        };
        for file in files.iter().filter(|file| file.process == id) {
            process.is_visible = true;
            process.shares_our_stdin |= file.descriptor == 0 && is_ours(file);
            if is_write_end(file) {
                process.add_write_end(file.descriptor, line);
            }
        }
        Some(process)
    };
    Some(ps.lines().filter_map(read_process).collect())
}

/// Each line of `lsof -F` is one field, after a letter that names it.
fn open_files(lsof: &str) -> Vec<OpenFile<'_>> {
    let mut files = Vec::<OpenFile<'_>>::new();
    let mut process = 0;
    for (letter, value) in lsof.lines().filter_map(|line| line.split_at_checked(1)) {
        match (letter, files.last_mut()) {
            ("p", _) => process = value.parse().unwrap_or_default(),
            ("f", _) => {
                let descriptor = value.parse().unwrap_or(u32::MAX);
                files.push(OpenFile { process, descriptor, ..OpenFile::default() });
            }
            ("a", Some(file)) => file.access = value,
            ("d", Some(file)) => file.device = value,
            ("n", Some(file)) => file.name = value,
            _ => {}
        }
    }
    files
}

#[cfg(test)]
mod tests {
    use super::super::{Writers, classify};
    use super::*;

    const PS: &str = "   10     1 Ss   -zsh\n   11    10 S+   /usr/bin/make all\n   12    10 S+   troupe exec hi\n";

    fn writers(lsof: &str) -> Writers {
        classify(&parse(PS, &lsof.replace(';', "\n"), 12).unwrap(), 12)
    }

    #[test]
    fn the_other_end_of_a_pipe_is_found_by_its_handle() {
        let ours = "p12;f0;a ;d0xa1;n->0xb2;";
        let pipeline = format!("p10;f0;au;n/dev/ttys000;p11;f1;a ;d0xb2;n->0xa1;{ours}");
        assert_eq!(writers(&pipeline), Writers::Producer("make".into()));
        let held = format!("p10;f5;a ;d0xb2;n->0xa1;p11;f1;a ;d0xc3;n->0xd4;{ours}");
        assert_eq!(writers(&held), Writers::Relay("-zsh".into()));
    }

    #[test]
    fn the_other_end_of_a_fifo_is_found_by_its_path() {
        let fifo = "p10;f4;ar;n/tmp/in;p11;f3;aw;n/tmp/in;p12;f0;ar;n/tmp/in;";
        assert_eq!(writers(fifo), Writers::Producer("make".into()));
    }
}
