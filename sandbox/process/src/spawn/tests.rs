//! Both ways of starting a program must give the same child.

use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use tokio::io::AsyncReadExt;

use super::*;

type Starter = fn(Program, [OwnedFd; 3]) -> io::Result<Child>;

const STARTERS: [Starter; 2] = [|program, streams| program.start(streams.map(Some)), Program::fork];

fn shell(script: &str) -> Program {
    let mut program = Program::new("/bin/sh".as_ref(), "/usr".as_ref());
    program.args(["-c", script]).env("WORD", "a=b c");
    program
}

fn start(starter: Starter, program: Program) -> io::Result<(Child, pipe::Receiver)> {
    let (reader, writer) = open_pipe()?;
    let child = starter(program, [File::open("/dev/null")?.into(), writer.try_clone()?, writer])?;
    Ok((child, reader))
}

async fn run(starter: Starter, program: Program) -> (String, ExitStatus) {
    let (mut child, mut reader) = start(starter, program).unwrap();
    let mut output = String::new();
    reader.read_to_string(&mut output).await.unwrap();
    let status = child.wait().await.unwrap();
    assert_eq!((child.wait().await.unwrap(), child.id()), (status, None));
    (output, status)
}

#[tokio::test]
async fn a_child_has_its_folder_and_streams_and_only_its_own_variables() {
    for starter in STARTERS {
        let (output, status) =
            run(starter, shell("pwd; echo $WORD ${HOME-none} >&2; exit 7")).await;
        assert_eq!((&*output, status.code()), ("/usr\na=b c none\n", Some(7)));
    }
}

#[tokio::test]
async fn signals_that_we_ignore_or_catch_kill_a_child() {
    let kind = tokio::signal::unix::SignalKind::user_defined1();
    let _caught = tokio::signal::unix::signal(kind).unwrap();
    for starter in STARTERS {
        for (name, number) in [("PIPE", libc::SIGPIPE), ("USR1", libc::SIGUSR1)] {
            let (_, status) = run(starter, shell(&format!("kill -{name} $$"))).await;
            assert_eq!(status.signal(), Some(number));
        }
    }
}

#[tokio::test]
async fn a_child_that_cannot_start_gives_the_cause() {
    for starter in STARTERS {
        let kind = |program| start(starter, program).err().map(|error| error.kind());
        let at = |path: &str, folder: &str| Program::new(path.as_ref(), folder.as_ref());
        assert_eq!(kind(at("/no/such", "/")), Some(io::ErrorKind::NotFound));
        assert_eq!(kind(at("/bin/sh", "/bin/sh")), Some(io::ErrorKind::NotADirectory));
        assert_eq!(kind(shell("echo \0")), Some(io::ErrorKind::InvalidInput));
        assert_eq!(kind(at("/bin/sh", "/\0")), Some(io::ErrorKind::InvalidInput));
        let mut refused = shell("true");
        refused.pre_exec.push(|| Err(rustix::io::Errno::ACCESS.into()));
        assert_eq!(kind(refused), Some(io::ErrorKind::PermissionDenied));
    }
}

#[tokio::test]
async fn a_dropped_child_is_killed_and_leaves_no_zombie() {
    for starter in STARTERS {
        let id = start(starter, shell("exec /bin/sleep 600")).unwrap().0.id().unwrap();
        let gone = async {
            while rustix::process::test_kill_process(id).is_ok() {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), gone).await.unwrap();
    }
}
