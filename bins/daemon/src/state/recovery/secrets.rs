//! Which of a client's variables and settings may be stored, and which of the rest are needed to
//! resume.

use troupe_config::secret_variables::{is_secret, split_name};

/// How a value is stored in a recovery record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Secrecy {
    /// The value is stored as it is.
    Plain,
    /// Only a digest is stored, and work resumes without the value. It may belong to one shell, in
    /// which case no later client would have it.
    Optional,
    /// Only a digest is stored, and work waits for the value. Without it, the work might act as
    /// another user or reach the wrong server.
    Required,
}

/// The variables that are known to hold no secret.
const HARMLESS: &str = "HOME PATH PWD OLDPWD SHELL SHLVL USER LOGNAME HOSTNAME TMPDIR TZ TERM \
    COLORTERM LANG LANGUAGE LC_ALL LC_COLLATE LC_CTYPE LC_MESSAGES LC_NUMERIC LC_TIME CI EDITOR \
    VISUAL PAGER NO_COLOR DISPLAY SSH_AUTH_SOCK XDG_CACHE_HOME XDG_CONFIG_DIRS XDG_CONFIG_HOME \
    XDG_DATA_DIRS XDG_DATA_HOME XDG_RUNTIME_DIR XDG_STATE_HOME TROUPE_HOME TROUPE_LOG TROUPE_POLICY \
    GIT_AUTHOR_EMAIL GIT_AUTHOR_NAME GIT_COMMITTER_EMAIL GIT_COMMITTER_NAME GIT_CONFIG_GLOBAL \
    CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH SDKROOT \
    CARGO_HOME CARGO_TARGET_DIR RUSTFLAGS RUSTUP_HOME RUSTUP_TOOLCHAIN RUST_BACKTRACE RUST_LOG \
    GOBIN GOCACHE GOFLAGS GOMODCACHE GOPATH GOROOT JAVA_HOME GRADLE_USER_HOME ANDROID_HOME \
    GEM_HOME GEM_PATH RAILS_ENV NODE_ENV NODE_PATH NVM_BIN NVM_DIR PNPM_HOME \
    CONDA_DEFAULT_ENV CONDA_PREFIX PYENV_ROOT PYENV_VERSION PYTHONPATH VIRTUAL_ENV \
    CURL_CA_BUNDLE NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE SSL_CERT_DIR SSL_CERT_FILE NO_PROXY \
    AWS_CA_BUNDLE AWS_CONFIG_FILE AWS_DEFAULT_REGION AWS_EC2_METADATA_DISABLED AWS_PROFILE \
    AWS_REGION AWS_SHARED_CREDENTIALS_FILE AZURE_RESOURCE_NAME DOCKER_CONTEXT KUBECONFIG \
    AZURE_CLIENT_ID AZURE_CONFIG_DIR AZURE_FEDERATED_TOKEN_FILE AZURE_TENANT_ID CLOUD_ML_REGION \
    ANTHROPIC_VERTEX_PROJECT_ID CLOUDSDK_ACTIVE_CONFIG_NAME CLOUDSDK_CONFIG GOOGLE_CLOUD_LOCATION \
    GOOGLE_APPLICATION_CREDENTIALS GOOGLE_CLOUD_PROJECT NO_GCE_CHECK";
/// The addresses of proxies and providers, which are harmless unless they carry credentials.
const ADDRESSES: &str = "ALL_PROXY HTTP_PROXY HTTPS_PROXY ANTHROPIC_BASE_URL AZURE_BASE_URL \
    AZURE_OPENAI_ENDPOINT BEDROCK_BASE_URL DEEPSEEK_BASE_URL GEMINI_BASE_URL LLAMACPP_BASE_URL \
    MOONSHOT_BASE_URL OLLAMA_BASE_URL OPENAI_BASE_URL OPENROUTER_BASE_URL ZAI_BASE_URL \
    AZURE_AUTHORITY_HOST VERTEX_BASE_URL";
/// A name that ends with one of these chooses a server or an account, as in `PGHOST`.
const TARGET_ENDINGS: &str = "ACCOUNT ADDR ADDRESS BROKERS BUCKET CLUSTER CONTEXT DATABASE DB DSN \
    ENDPOINT ENV ENVIRONMENT HOST HOSTNAME HOSTS NAMESPACE PROFILE PROJECT PROXY REGION REGISTRY \
    SERVER SERVERS STAGE SUBSCRIPTION TENANT URI URL WORKSPACE";
/// The prefixes of the variables that terminals, editors, desktops and CI runners set for one
/// shell.
const SHELL_PREFIXES: &str = "_ ALACRITTY_ ATUIN_ BASH_ CLAUDE_CODE_ CURSOR_ DBUS_ DIRENV_ GHOSTTY_ \
    GNOME_ GPG_TTY ITERM_ KITTY_ KONSOLE_ LS_COLORS MCFLY_ NPM_PACKAGE_ NVIM POSH_ SESSION_MANAGER \
    SSH_ STARSHIP_ TERM_ TMUX VSCODE_ WARP_ WEZTERM_ WSL WT_ XDG_ XPC_ ZELLIJ";
/// A longer word in a path may be a token.
const LONGEST_PLAIN_WORD: usize = 19;
/// A longer segment in an address's path may be a gateway's token.
const LONGEST_PLAIN_SEGMENT: usize = 10;

pub(super) fn classify_variable(name: &str, value: &str) -> Secrecy {
    let upper_name = name.to_uppercase();
    let is_listed_in = |list: &str| list.split(' ').any(|listed| listed == upper_name);
    let is_secret = is_secret(name, value);
    let is_harmless =
        is_listed_in(HARMLESS) || (is_listed_in(ADDRESSES) && is_plain_address(value));
    if is_harmless && !is_secret {
        return Secrecy::Plain;
    }

    if value.is_empty() || belongs_to_one_shell(&upper_name) {
        return Secrecy::Optional;
    }
    if is_secret || chooses_target(name, value) { Secrecy::Required } else { Secrecy::Optional }
}

/// A setting may be a restriction, so no setting is optional.
pub(super) fn classify_setting(setting: &str) -> Secrecy {
    let value = setting.split_once('=').map_or("", |(_, value)| value);
    if setting.contains("headers") || setting.contains("api_key_command") || may_hold_secret(value)
    {
        return Secrecy::Required;
    }
    Secrecy::Plain
}

/// An MCP server's entry is never required, because no `hello` carries one.
pub(super) fn classify_server(entry: &serde_json::Value) -> Secrecy {
    let has_map = |field| entry[field].as_object().is_some_and(|map| !map.is_empty());
    let text = entry.to_string();
    if has_map("env") || has_map("headers") || may_hold_secret(&text) || has_long_word(&text) {
        return Secrecy::Optional;
    }
    Secrecy::Plain
}

fn belongs_to_one_shell(upper_name: &str) -> bool {
    let has_shell_prefix = SHELL_PREFIXES.split(' ').any(|prefix| upper_name.starts_with(prefix));
    let names_session = upper_name.contains("_SESSION") && !upper_name.starts_with("AWS_");
    (has_shell_prefix && !upper_name.ends_with("_KEY")) || names_session
}

/// A false positive costs little here, so any user in a URL and any key in a query count too.
fn may_hold_secret(text: &str) -> bool {
    let has_user = |address: &str| address.split('/').next().is_some_and(|host| host.contains('@'));
    is_secret("", text)
        || text.split("://").skip(1).any(has_user)
        || ["key=", "sig="].iter().any(|field| text.to_lowercase().contains(field))
}

fn has_long_word(text: &str) -> bool {
    let mut words = text.split(|character: char| !character.is_ascii_alphanumeric());
    words.any(|word| word.len() > LONGEST_PLAIN_WORD)
}

/// A gateway's token may be anywhere in a path, so only short segments such as `/api/v1` pass.
fn is_plain_address(value: &str) -> bool {
    let address = value.split_once("://").map_or(value, |(_, rest)| rest);
    let mut path_segments = address.split('/').skip(1);
    !value.contains(['@', '?', '#'])
        && path_segments.all(|segment| segment.len() <= LONGEST_PLAIN_SEGMENT)
}

/// Whether the variable chooses a server or an account.
fn chooses_target(name: &str, value: &str) -> bool {
    if value.contains("://") {
        return true;
    }
    // A path or a switch, as in `GITHUB_ENV` or `USE_PROXY`, names no server.
    if value.starts_with('/') || ["0", "1", "true", "false"].contains(&value) {
        return false;
    }

    let words = split_name(name);
    let Some(subject) = words.iter().rfind(|word| !["ID", "NAME"].contains(&word.as_str())) else {
        return false;
    };
    TARGET_ENDINGS.split(' ').any(|ending| subject.ends_with(ending))
        || ["PORT", "PGPORT", "PGUSER"].contains(&subject.as_str())
}

#[cfg(test)]
mod tests {
    use super::Secrecy::*;
    use super::*;

    #[test]
    fn variables_are_classified() {
        let plain = "PWD=/gone NODE_ENV=test LANG=C.UTF-8 SSH_AUTH_SOCK=/tmp/agent.1 \
                     PATH=/usr/bin:/nix/store/9krlzvny65gdc8s7kpb6lkx8cd02c25b-git/bin \
                     https_proxy=http://proxy:3128 OPENAI_BASE_URL=http://localhost:1/api/v1";
        let optional = "STARSHIP_SESSION_KEY=12 INVOCATION_ID=0123456789abcdef0123456789abcdef \
                        VSCODE_GIT_IPC_AUTH_TOKEN=a COLOUR=green GH_TOKEN= ITERM_PROFILE=Default \
                        DBUS_SESSION_BUS_ADDRESS=unix:path=/run/bus GITHUB_ENV=/tmp/step-1 \
                        VIRTUAL_ENV_PROMPT=venv PYENV_SHELL=bash";
        let required = "ANTHROPIC_CUSTOM_HEADERS=X-Key:a GH_PAT=a HTTPS_PROXY=http://u:p@host \
                        REDIS_URL=redis://localhost:6379/0 PGHOST=staging SSH_PRIVATE_KEY=a \
                        OPENAI_BASE_URL=https://gateway.test/0123456789abcdef/v1 APP_ENV=test \
                        DB_NAME=staging AWS_SESSION_TOKEN=a";
        for (all, expected) in [(plain, Plain), (optional, Optional), (required, Required)] {
            for (name, value) in all.split_whitespace().flat_map(|pair| pair.split_once('=')) {
                assert_eq!(classify_variable(name, value), expected, "{name}");
            }
        }
    }

    #[test]
    fn settings_are_classified() {
        for plain in ["providers.x.api_key_env=X_KEY", "limits.context_tokens=9", "auto=low"] {
            assert_eq!(classify_setting(plain), Plain, "{plain}");
        }
        for secret in [r#"providers.x.base_url="http://u:p@h""#, "providers.x.headers.x-key=a"] {
            assert_eq!(classify_setting(secret), Required, "{secret}");
        }
    }
}
