//! Finds the processes that hold the write end of stdin, to tell a slow pipeline from a pipe that
//! is merely held open.

#[cfg(any(test, not(target_os = "linux")))]
mod lsof;
#[cfg(target_os = "linux")]
mod procfs;

/// What to expect of an idle stdin. Each variant names the process that holds the write end.
#[derive(Debug, PartialEq)]
pub(super) enum Writers {
    /// The process was started in order to write to stdin.
    Producer(String),
    /// The process may never write, or may forward another's output. Either it cannot be inspected,
    /// or it has started both Troupe and another command.
    Relay(String),
    /// The process started Troupe and holds stdin open. It may never write, or never close stdin.
    Holder(String),
    /// Stdin cannot close while Troupe runs: Troupe holds the write end itself, or all the holders
    /// are waiting for Troupe to exit.
    NeverClosing,
}

/// A live process, and its relation to our stdin.
#[derive(Clone, Debug, Default, PartialEq)]
struct Process {
    id: i32,
    parent: i32,
    name: String,
    is_in_our_session: bool,
    /// Whether its file descriptors can be inspected. If not, the fields below are unset.
    is_visible: bool,
    shares_our_stdin: bool,
    write_end: Option<WriteEnd>,
    /// Whether its only thread is blocked until a child exits.
    waits_for_child: bool,
}

/// How a process holds the write end of our stdin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum WriteEnd {
    /// As some other file descriptor.
    Held,
    /// As its stdout or stderr, or as a `/dev/fd/N` among its arguments.
    Output,
}

impl Process {
    fn add_write_end(&mut self, descriptor: u32, arguments: &str) {
        let path_end = format!("/fd/{descriptor}");
        let is_argument = arguments.split([' ', '\0']).any(|word| word.ends_with(&path_end));
        let is_output = matches!(descriptor, 1 | 2) || is_argument;
        let end = if is_output { WriteEnd::Output } else { WriteEnd::Held };
        self.write_end = self.write_end.max(Some(end));
    }
}

pub(super) fn inspect_stdin() -> Writers {
    let own_id = rustix::process::getpid().as_raw_pid();
    #[cfg(target_os = "linux")]
    let processes = procfs::processes();
    #[cfg(not(target_os = "linux"))]
    let processes = lsof::processes(own_id);
    classify(&processes.unwrap_or_default(), own_id)
}

fn classify(processes: &[Process], own_id: i32) -> Writers {
    let find = |id: i32| processes.iter().find(|process| process.id == id);
    // This process and its ancestors. The list was not read at one instant, so it may have a cycle.
    let lineage = std::iter::successors(find(own_id), |process| find(process.parent));
    let lineage = Vec::from_iter(lineage.take(processes.len()));
    let is_in_lineage = |process: &Process| lineage.iter().any(|member| member.id == process.id);
    let producer = |process: &Process| Writers::Producer(process.name.clone());

    let writers = Vec::from_iter(processes.iter().filter(|process| process.write_end.is_some()));
    for writer in &writers {
        // Our own stdout is the other end of stdin only if the two are one FIFO.
        if writer.write_end == Some(WriteEnd::Output) && writer.id != own_id {
            return producer(writer);
        }
    }

    // If an ancestor holds the write end, any other holder has merely inherited it.
    if let Some(holder) = lineage.iter().find(|member| member.write_end.is_some()) {
        let waits_for_us = |writer: &&Process| {
            let mut children = processes.iter().filter(|process| process.parent == writer.id);
            writer.waits_for_child && is_in_lineage(writer) && children.all(is_in_lineage)
        };
        if holder.id == own_id || writers.iter().all(waits_for_us) {
            return Writers::NeverClosing;
        }
        let is_other_command = |process: &Process| {
            process.parent == holder.id
                && !is_in_lineage(process)
                && process.name != lineage[0].name
        };
        let name = holder.name.clone();
        let may_relay = processes.iter().any(is_other_command);
        return if may_relay { Writers::Relay(name) } else { Writers::Holder(name) };
    }
    if let Some(writer) = writers.first() {
        return producer(writer);
    }

    // In `sudo make | troupe`, the shell that made the pipe has another child that cannot be inspected.
    let shell = lineage.iter().find(|member| member.is_visible && !member.shares_our_stdin);
    let hidden_sibling = processes.iter().find(|process| {
        let is_sibling = shell.is_some_and(|shell| shell.id == process.parent);
        is_sibling && process.is_in_our_session && !process.is_visible && !is_in_lineage(process)
    });
    hidden_sibling.map_or_else(|| Writers::Relay("its writer".into()), producer)
}

/// Whether the process is in the same Unix session as this process.
fn is_in_our_session(id: i32) -> bool {
    // A session that began outside our namespace has the id 0, which `rustix` cannot return.
    #[allow(unsafe_code, reason = "it is a plain system call")]
    // SAFETY: `getsid` takes no pointer.
    unsafe {
        libc::getsid(id) == libc::getsid(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OWN_ID: i32 = 9;

    fn visible(id: i32, parent: i32, name: &str) -> Process {
        Process { is_visible: true, ..hidden(id, parent, name) }
    }

    fn hidden(id: i32, parent: i32, name: &str) -> Process {
        Process { id, parent, name: name.into(), is_in_our_session: true, ..Process::default() }
    }

    fn reading(process: Process) -> Process {
        Process { shares_our_stdin: true, ..process }
    }

    fn holding(process: Process) -> Process {
        Process { write_end: Some(WriteEnd::Held), ..process }
    }

    /// Classifies `others`, among which process 2 is our parent.
    fn classify_among(others: &[Process]) -> Writers {
        classify(&[others, &[reading(visible(OWN_ID, 2, "troupe"))]].concat(), OWN_ID)
    }

    #[test]
    fn another_users_command_in_the_pipeline_is_waited_for() {
        let pipeline =
            [visible(1, 0, "bash"), hidden(3, 1, "sudo"), reading(visible(2, 1, "timeout"))];
        assert_eq!(classify_among(&pipeline), Writers::Producer("sudo".into()));
    }

    #[test]
    fn a_writer_beyond_sshd_or_a_container_may_never_write() {
        let unknown = Writers::Relay("its writer".into());
        let ssh = [hidden(1, 0, "sshd"), reading(visible(2, 1, "bash")), hidden(3, 2, "sudo")];
        assert_eq!(classify_among(&ssh), unknown);
        assert_eq!(classify_among(&[]), unknown);
        assert_eq!(classify(&[], OWN_ID), unknown);
    }

    #[test]
    fn a_descriptor_that_the_parent_has_leaked_to_another_child_is_only_held() {
        let family = [holding(visible(2, 1, "runner")), holding(visible(3, 2, "troupe"))];
        assert_eq!(classify_among(&family), Writers::Holder("runner".into()));
    }

    #[test]
    fn a_parent_that_waits_can_write_again_only_if_it_has_another_child() {
        let parent = Process { waits_for_child: true, ..holding(visible(2, 1, "python")) };
        assert_eq!(classify_among(std::slice::from_ref(&parent)), Writers::NeverClosing);
        let with_sibling = [parent, visible(3, 2, "make")];
        assert_eq!(classify_among(&with_sibling), Writers::Relay("python".into()));
    }
}
