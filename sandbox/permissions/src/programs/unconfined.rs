//! Programs that are useful only outside the sandbox, or that would abuse a build's network access.
//! Listing them means that the user is asked before they run, rather than after they fail.

use super::{Args, is_listed};

const PRIVILEGED: &str = "sudo doas su pkexec chroot nsenter";
const SYSTEM: &str = "apt apt-get dnf yum apk pacman zypper snap brew port systemctl systemd-run service launchctl \
    crontab at batch mount umount mkfs fdisk parted swapoff sysctl modprobe iptables nft ufw useradd usermod \
    userdel passwd reboot shutdown halt poweroff osascript open xdg-open dbus-send gdbus busctl";
/// These programs need the credentials that the sandbox hides.
const REMOTE: &str = "ssh scp sftp docker docker-compose podman \
    nerdctl kubectl helm terraform tofu pulumi ansible ansible-playbook aws gcloud gsutil az heroku fly flyctl \
    vercel netlify wrangler firebase gh glab twine";
const PACKAGERS: &str =
    "cargo npm pnpm yarn bun deno poetry uv hatch flit pdm gem mvn gradle gradlew mvnw dotnet";
const PUBLISHING: &str = "publish unpublish deprecate yank owner login adduser deploy";
const INSTALLS_OUTSIDE: &str = "it installs outside the project";

/// Says why the program needs `high`, or returns `None` if it does not.
pub(super) fn reason_for_high(name: &str, args: Args<'_>) -> Option<&'static str> {
    let name = name.split('.').next().unwrap_or(name);
    let operands = args.operands("");
    let has_action = |actions: &str| {
        let words =
            operands.iter().filter_map(|word| word.literal()).filter(|word| !word.starts_with('+'));
        let mut words = words
            .take(2)
            .take_while(|word| !is_listed("run test add exec", word) || is_listed(actions, word));
        words.any(|word| is_listed(actions, word))
    };
    Some(match name {
        _ if matches!(args.0, [only] if only.is("--version") || only.is("--help")) => return None,
        _ if is_listed(PRIVILEGED, name) => "it takes other rights",
        _ if is_listed(SYSTEM, name) => "it manages the system",
        _ if is_listed(REMOTE, name) => "it acts through another machine or a daemon",
        "troupe" => "it could start agents with more rights",
        _ if is_listed(PACKAGERS, name) && has_action(PUBLISHING) && !args.has("--dry-run") => {
            "it publishes"
        }
        "gem" | "dotnet" if has_action("push") => "it publishes",
        "npm" | "pnpm" | "bun" | "yarn"
            if args.0.iter().any(|word| is_listed("-g --global global", &word.text))
                && has_action("install i add uninstall remove update global") =>
        {
            INSTALLS_OUTSIDE
        }
        "cargo" | "go" | "pipx" if has_action("install uninstall") && !args.has("--root") => {
            INSTALLS_OUTSIDE
        }
        "rustup" if has_action("install update default add self uninstall") => INSTALLS_OUTSIDE,
        "pip" | "pip3"
            if args
                .0
                .iter()
                .any(|word| word.is("--user") || word.is("--break-system-packages")) =>
        {
            INSTALLS_OUTSIDE
        }
        _ => return None,
    })
}
