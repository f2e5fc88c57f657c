//! Programs that are of use only outside the sandbox, or that would abuse a build's access to the network.
//! Naming them has the user asked before they run, and not after they have failed.

use super::{Args, listed};

const PRIVILEGED: &str = "sudo doas su pkexec chroot nsenter";
const SYSTEM: &str = "apt apt-get dnf yum apk pacman zypper snap brew port systemctl systemd-run service launchctl \
    crontab at batch mount umount mkfs fdisk parted swapoff sysctl modprobe iptables nft ufw useradd usermod \
    userdel passwd reboot shutdown halt poweroff osascript open xdg-open dbus-send gdbus busctl";
/// Each takes the credentials that the sandbox hides.
const REMOTE: &str = "ssh scp sftp docker docker-compose podman \
    nerdctl kubectl helm terraform tofu pulumi ansible ansible-playbook aws gcloud gsutil az heroku fly flyctl \
    vercel netlify wrangler firebase gh glab twine";
const PACKAGERS: &str =
    "cargo npm pnpm yarn bun deno poetry uv hatch flit pdm gem mvn gradle gradlew mvnw dotnet";
const PUBLISHING: &str = "publish unpublish deprecate yank owner login adduser deploy";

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
