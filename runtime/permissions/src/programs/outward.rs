//! Programs whose effects lie beyond the project, where confinement does not reach.

use super::{Args, listed};
use crate::shell::Word;

const PRIVILEGED: &str = "sudo doas su pkexec chroot nsenter";
const SYSTEM: &str = "apt apt-get dnf yum apk pacman zypper snap brew port systemctl systemd-run service launchctl \
    crontab at batch mount umount mkfs fdisk parted swapoff sysctl modprobe iptables nft ufw useradd usermod \
    userdel passwd reboot shutdown halt poweroff osascript open xdg-open dbus-send gdbus busctl";
/// Each hands work to a daemon or a machine that is not confined.
const REMOTE: &str = "ssh scp sftp ftp telnet nc ncat netcat socat sendmail mail docker docker-compose podman \
    nerdctl kubectl helm terraform tofu pulumi ansible ansible-playbook aws gcloud gsutil az heroku fly flyctl \
    vercel netlify wrangler firebase gh glab twine tmux screen";
const PACKAGERS: &str =
    "cargo npm pnpm yarn bun deno poetry uv hatch flit pdm gem mvn gradle gradlew mvnw dotnet";
const PUBLISHING: &str = "publish unpublish deprecate yank owner login adduser deploy";
const SENDING: &str = "-d -F -T --data --data-raw --data-binary --data-urlencode --form --json --upload-file \
    --post-data --post-file --body-data --body-file";

/// Why it needs `high`, if it does.
pub(super) fn reason(name: &str, args: Args<'_>) -> Option<&'static str> {
    let name = name.split('.').next().unwrap_or(name);
    let operands = args.operands("");
    let action = |actions: &str| {
        let words = operands.iter().filter_map(|it| it.literal()).filter(|it| !it.starts_with('+'));
        let mut words =
            words.take(2).take_while(|it| !listed("run test add exec", it) || listed(actions, it));
        words.any(|word| listed(actions, word))
    };
    Some(match name {
        _ if matches!(args.0, [only] if only.is("--version") || only.is("--help")) => return None,
        _ if listed(PRIVILEGED, name) => "it takes other rights",
        _ if listed(SYSTEM, name) => "it manages the system",
        _ if listed(REMOTE, name) => "it acts through another machine or a daemon",
        "troupe" => "it could start agents with more rights",
        "pkill" | "killall" => "it ends processes by name, which need not be this run's",
        "kill" if args.0.iter().skip(1).any(|it| it.is("-1")) => "it ends every process",
        "rsync" if operands.iter().any(|it| it.text.contains(':')) => {
            "it copies to or from another machine"
        }
        "dd" if args
            .0
            .iter()
            .any(|it| it.text.starts_with("of=/dev/") && !it.is("of=/dev/null")) =>
        {
            "it writes to a device"
        }
        "curl" | "wget" if sends_elsewhere(name, args) => "it sends data to another machine",
        _ if listed(PACKAGERS, name) && action(PUBLISHING) && !args.has("--dry-run") => {
            "it publishes"
        }
        "gem" | "dotnet" if action("push") => "it publishes",
        "npm" | "pnpm" | "bun" | "yarn"
            if args.0.iter().any(|it| listed("-g --global global", &it.text))
                && action("install i add uninstall remove update global") =>
        {
            OUTSIDE
        }
        "cargo" | "go" | "pipx" if action("install uninstall") && !args.has("--root") => OUTSIDE,
        "rustup" if action("install update default add self uninstall") => OUTSIDE,
        "pip" | "pip3"
            if args.0.iter().any(|it| it.is("--user") || it.is("--break-system-packages")) =>
        {
            OUTSIDE
        }
        _ => return None,
    })
}

const OUTSIDE: &str = "it installs outside the project";

fn sends_elsewhere(name: &str, args: Args<'_>) -> bool {
    let reads = |method: &Word| listed("GET HEAD OPTIONS", &method.text);
    let flags = if name == "curl" { SENDING } else { SENDING.trim_start_matches("-d -F -T") };
    let sends = args.has(flags) || !args.values("-X --request --method").iter().all(reads);
    let is_local = |url: &&Word| {
        let rest = url.text.split_once("://").map_or(&*url.text, |(_, rest)| rest);
        let place = rest.split('/').next().unwrap_or_default();
        let is_here = |host| {
            place.strip_prefix(host).is_some_and(|it: &str| it.is_empty() || it.starts_with(':'))
        };
        ["localhost", "127.0.0.1", "[::1]", "0.0.0.0"].into_iter().any(is_here)
            && !place.contains('@')
    };
    let valued = format!(
        "{flags} -X --request --method -H --header -o -O --output -u --user -w --write-out -m --max-time -A -b -c"
    );
    sends && !args.operands(&valued).iter().all(is_local)
}
