//! Detects secrets in environment variables, by their names and by their values.
//!
//! This runs at every start, so it uses no regular expressions: compiling them takes longer than
//! checking a whole environment.

/// A word that ends with one of these names a secret, as in `PGPASSWORD`.
const SECRET_ENDINGS: [&str; 17] = [
    "ACCESSKEY",
    "APIKEY",
    "AUTHKEY",
    "AUTHORIZATION",
    "CREDENTIAL",
    "CREDENTIALS",
    "MNEMONIC",
    "PASSPHRASE",
    "PASSWD",
    "PASSWORD",
    "PRIVATEKEY",
    "SECRET",
    "SECRETKEY",
    "SECRETS",
    "SSHPASS",
    "STOREPASS",
    "TOKEN",
];
/// These name a secret at the end of a name, and elsewhere only if the value looks generated.
const AMBIGUOUS_WORDS: &str = "AUTH BEARER COOKIE CREDS JWT KEY PASS PAT PW PWD SALT SIG";
/// These name a secret only if the value looks generated. More often they name a count.
const PLURAL_WORDS: &str = "COOKIES KEYS TOKENS";
/// A name that ends with one of these describes a secret and does not hold it.
const DESCRIBING_WORDS: &str = "ALGORITHM ARN AUDIENCE BACKEND CMD COMMAND DIR DOMAIN ENDPOINT ENV \
    EXPIRATION EXPIRES EXPIRY FILE FORMAT HELPER HOST ID ISSUER LENGTH LIFETIME LIMIT METHOD MODE \
    NAME PATH POLICY PREFIX PROVIDER REGION SCOPE SOCK SOCKET SOURCE STORE TIMEOUT TTL TYPE URI URL \
    USER USERNAME VERSION";
/// Right before `KEY`, these make it something other than a credential.
const ORDINARY_KEY_KINDS: &str = "CACHE CONFIG FOREIGN IDEMPOTENCY PARTITION PUB ROUTING SORT";
const SWITCH_VALUES: &str = "0 1 auto disabled enabled false no none null off on required true yes";
const KEY_FILE_EXTENSIONS: &str = "asc crt ini jks json key p12 pem pfx toml txt yaml yml";

/// The prefixes of well-known services' tokens.
const TOKEN_PREFIXES: &str = "AGE-SECRET-KEY- AIza AKIA ASIA SG. dckr_pat_ dop_v1_ gho_ ghp_ ghr_ \
    ghs_ ghu_ github_pat_ glpat- gsk_ hf_ hvs. lin_api_ npm_ pypi- rk_live_ rk_test_ shpat_ sk- \
    sk_live_ sk_test_ whsec_ xai- xapp- xoxa- xoxb- xoxp- xoxr- xoxs- ya29.";
const WEBHOOK_PREFIXES: [&str; 2] = ["hooks.slack.com/services/", "discord.com/api/webhooks/"];
const MIN_TOKEN_LEN: usize = 16;

/// Whether the variable `name` holds a secret when it is set to `value`.
pub fn is_secret(name: &str, value: &str) -> bool {
    !find_secrets(name, value).is_empty()
}

/// Returns the secret parts of `value`: the whole value, or a part such as the password in a URL.
pub fn find_secrets<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let value = value.trim();
    let mut secrets = Vec::new();
    if is_named_as_secret(name, value) || is_private_key(value) {
        secrets.push(value);
    }
    secrets.extend(url_passwords(value));
    secrets.extend(secret_fields(value));
    secrets.extend(authorization_credentials(value));
    secrets.extend(value.split(is_outside_token).filter(|word| is_known_token(word)));
    for prefix in WEBHOOK_PREFIXES {
        secrets.extend(value.split_once(prefix).map(|(_, rest)| rest));
    }
    secrets.retain(|secret| !secret.is_empty());
    secrets.dedup();
    secrets
}

/// Splits a name written as `A_B`, `a-b` or `aB` into upper-case words.
pub fn split_name(name: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut follows_lower_case = false;
    for character in name.chars() {
        if !character.is_ascii_alphabetic() || follows_lower_case && character.is_uppercase() {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| character.is_ascii_alphabetic()) {
            word.push(character.to_ascii_uppercase());
        }
        follows_lower_case = character.is_lowercase();
    }
    words.retain(|word| !word.is_empty());
    words
}

/// Whether `value` mixes letters with digits or symbols, as words and identifiers do not.
pub fn looks_generated(value: &str) -> bool {
    let is_unusual = |character: char| {
        character.is_ascii_digit()
            || character.is_ascii_punctuation() && !"_-./:,".contains(character)
    };
    value.len() >= 8
        && !value.contains(char::is_whitespace)
        && value.contains(char::is_alphabetic)
        && value.contains(is_unusual)
}

fn is_listed(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed.eq_ignore_ascii_case(word))
}

fn is_secret_word(word: &str) -> bool {
    SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending))
}

fn is_named_as_secret(name: &str, value: &str) -> bool {
    let words = split_name(name);
    let words = Vec::from_iter(words.iter().map(String::as_str));
    let Some(&last) = words.last() else { return false };
    // An exported shell function is code, whatever it is called.
    let is_function = name.starts_with("BASH_FUNC_");
    if name == "PWD" || is_function || is_listed(value, SWITCH_VALUES) || is_path(value) {
        return false;
    }
    if value.starts_with("http://") || value.starts_with("https://") {
        return words.contains(&"WEBHOOK") && value.split('/').skip(3).any(looks_generated);
    }
    match words[..] {
        // With half of a pair, the AWS tools fail instead of trying their other sources.
        [.., "ACCESS", "KEY", "ID"] | [.., "SECRET", "ID"] | [.., "CUSTOM", "HEADERS"] => true,
        [.., "AUTH", "HEADER" | "CONFIG"] | [.., "WEBHOOK"] | [.., "WEBHOOK", "URL"] => true,
        // These unlock password managers.
        ["BW" | "OP", "SESSION", ..] => true,
        // A DSN in one of the usual forms is checked part by part instead.
        [.., "DSN"] => !value.contains([':', '=']),
        // Container images use this name for the fingerprint of their release key.
        ["GPG", "KEY" | "KEYS"] => false,
        _ if is_listed(last, DESCRIBING_WORDS) => false,
        _ if value.len() < 8 && value.parse::<f64>().is_ok() => {
            last.contains("PASSW") || last.ends_with("SECRET")
        }
        _ if words.iter().any(|word| is_secret_word(word)) => true,
        [.., kind, "KEY"] if is_listed(kind, ORDINARY_KEY_KINDS) => false,
        _ if words.contains(&"PUBLIC") || words.contains(&"PUBLISHABLE") => false,
        // Shell prompts use such a number to tell their sessions apart.
        [.., "SESSION", "KEY"] if value.parse::<u64>().is_ok() => false,
        _ if is_listed(last, AMBIGUOUS_WORDS) => true,
        _ => {
            let may_name_secret =
                |word: &&str| is_listed(word, AMBIGUOUS_WORDS) || is_listed(word, PLURAL_WORDS);
            value.len() >= 12 && looks_generated(value) && words.iter().any(may_name_secret)
        }
    }
}

/// Base64 may start with a slash too, but has no dot, and seldom a short first part in lower case.
fn is_path(value: &str) -> bool {
    if ["~/", "./", "../"].iter().any(|start| value.starts_with(start)) {
        return true;
    }
    let extension = value.rsplit_once('.').map_or("", |(_, extension)| extension);
    let Some((top, _)) = value.strip_prefix('/').and_then(|rest| rest.split_once('/')) else {
        return is_listed(extension, KEY_FILE_EXTENSIONS);
    };
    !extension.is_empty()
        || top.len() >= 3 && !top.contains(char::is_uppercase)
        || ["Applications", "Library", "System", "Users", "Volumes"].contains(&top)
}

fn is_private_key(value: &str) -> bool {
    value.contains("-----BEGIN") && value.contains("PRIVATE KEY")
}

/// Finds the passwords in URLs. A user name alone counts if it is long enough to be a token.
fn url_passwords(value: &str) -> impl Iterator<Item = &str> {
    value.split("://").skip(1).filter_map(|rest| {
        let authority = rest.split(['/', ' ', '\n']).next()?;
        let (login, _) = authority.rsplit_once('@')?;
        match login.split_once(':') {
            Some((user, "" | "x-oauth-basic")) => Some(user).filter(|user| is_long_token(user)),
            Some((_, password)) => Some(password).filter(|password| !password.starts_with("${")),
            None => Some(login).filter(|user| is_long_token(user)),
        }
    })
}

/// Finds the secret fields of a connection string, a query, a list of options or a JSON object.
fn secret_fields(value: &str) -> impl Iterator<Item = &str> {
    value.match_indices('=').chain(value.match_indices("\":")).filter_map(|(at, separator)| {
        let is_outside_name =
            |character: char| !character.is_ascii_alphanumeric() && !"_-".contains(character);
        let name = value[..at].rsplit(is_outside_name).next()?;
        let rest = &value[at + separator.len()..];
        let rest = if separator == "=" { rest } else { rest.trim_start() };
        let rest = rest.trim_start_matches(['"', '\'']);
        let field = rest.split([';', '&', ',', ' ', '\n', '"', '\'']).next()?;
        // Skip references to variables, and the numbers in a list of colours.
        let is_literal = !field.starts_with(['$', '<', '{', '[', '`'])
            && !field.split(':').next()?.bytes().all(|byte| byte.is_ascii_digit());
        let is_evident = split_name(name)
            .last()
            .is_some_and(|word| is_secret_word(word) || word == "PWD" || is_long_token(field));
        (is_literal && is_evident && is_named_as_secret(name, field)).then_some(field)
    })
}

/// Finds the credentials that follow the scheme in an `Authorization` header.
fn authorization_credentials(value: &str) -> impl Iterator<Item = &str> {
    let words = value.split([' ', '"', '\'']).filter(|word| !word.is_empty());
    words.clone().zip(words.skip(1)).filter_map(|(before, word)| {
        let scheme = before.rsplit([':', '=']).next()?;
        (is_listed(scheme, "basic bearer") && looks_generated(word)).then_some(word)
    })
}

fn is_long_token(text: &str) -> bool {
    text.len() >= MIN_TOKEN_LEN && looks_generated(text)
}

fn is_outside_token(character: char) -> bool {
    !character.is_ascii_alphanumeric() && !"_-.".contains(character)
}

fn is_known_token(word: &str) -> bool {
    if word.len() < MIN_TOKEN_LEN {
        return false;
    }
    let is_web_token = word.starts_with("eyJ") && word.matches('.').count() == 2;
    let rest = TOKEN_PREFIXES.split(' ').find_map(|prefix| word.strip_prefix(prefix));
    let is_random = |rest: &str| {
        let kinds = [char::is_numeric, char::is_uppercase, char::is_lowercase];
        rest.split(['_', '-', '.']).any(|part| part.len() >= MIN_TOKEN_LEN)
            || rest.len() >= MIN_TOKEN_LEN && kinds.iter().all(|kind| rest.contains(kind))
    };
    is_web_token || rest.is_some_and(is_random)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables(list: &str) -> impl Iterator<Item = (&str, &str)> {
        list.split('|').filter_map(|variable| variable.trim().split_once('='))
    }

    #[test]
    fn ordinary_variables_are_not_caught() {
        let ordinary = "KEYSPACE=users | PWD=/w | OLDPWD=/gone/too | GH_TOKEN= | MAX_TOKENS=128k
            | SSH_AUTH_SOCK=/tmp/ssh-Ab3/agent.1 | GIT_AUTHOR_NAME=Pat Key | XAUTHORITY=/run/x
            | GIT_CONFIG_KEY_0=user.name | TOKENIZERS_PARALLELISM=false | HTTPS_PROXY=http://p:3128
            | PATH=/usr/bin:/nix/store/9krlzvny65gdc8s7kpb6lkx8cd02c25b-git/bin | KEYTIMEOUT=1
            | REMOTE=ssh://git@host/x | REDIS_URL=redis://localhost:6379/0 | GIT_ASKPASS=helper
            | GOOGLE_APPLICATION_CREDENTIALS=key.json | PASSWORD_STORE_DIR=store | USE_AUTH=true
            | TOKEN_URL=https://a.test/oauth2/token | AUTH_STRATEGY=authorization_code
            | LS_COLORS=di=01;34:*.key=0;38:*passwd=0;38;2: | STARSHIP_SESSION_KEY=1234567890123456
            | NEXT_PUBLIC_MAPS_KEY=abc | CACHE_KEY=build-2 | npm_lifecycle_event=npm_config_registry
            | GPG_KEY=A035C8C19219BA821ECEA86B64E628F8D684696D | CHROME=--password-store=basic
            | GITHUB_SHA=0123456789abcdef0123456789abcdef01234567 | BRANCH=sk-learn-upgrade-notes";
        for (name, value) in variables(ordinary) {
            assert!(!is_secret(name, value), "{name}");
        }
    }

    #[test]
    fn secrets_are_known_by_name() {
        let names = "GH_PAT AUTHORIZATION AUTH_HEADER DB_PW JWT PGPASSWORD MYSQL_PWD npm_token \
            AWS_SESSION_TOKEN AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY SECRET_KEY_BASE apiKey \
            TF_TOKEN_app_terraform_io npm_config__authToken STRIPE_KEY_2 SMTP_PASS SSHPASS \
            NPM_CONFIG__AUTH SLACK_WEBHOOK_URL BW_SESSION SENTRY_DSN";
        for name in names.split(' ') {
            assert!(is_secret(name, "abc") && is_secret(name, "/Ab3/dEf+9"), "{name}");
        }
    }

    #[test]
    fn secrets_are_found_inside_values() {
        for (value, secret) in [
            ("postgres://me:p@ss@db/x", "p@ss"),
            ("redis://:pw@host", "pw"),
            ("https://0123456789abcdef01@sentry.test/1", "0123456789abcdef01"),
            ("jdbc:x://h/d?user=a&password=b", "b"),
            ("Server=x;AccountKey=0123456789abcdefgh==;Port=1", "0123456789abcdefgh=="),
            ("-Xmx1g -Dhttp.proxyPassword=abc", "abc"),
            (r#"{"user": "a", "client_secret": "abc"}"#, "abc"),
            ("AUTHORIZATION: basic eC1hY2Nlc3M6dA==", "eC1hY2Nlc3M6dA=="),
            ("use ghp_0123456789abcdefghij", "ghp_0123456789abcdefghij"),
            ("eyJhbGciOiJIUzI1NiJ9.e30.c2ln", "eyJhbGciOiJIUzI1NiJ9.e30.c2ln"),
            ("https://hooks.slack.com/services/T0/B0/abc", "T0/B0/abc"),
        ] {
            assert_eq!(find_secrets("SETTING", value), [secret]);
        }
        assert!(is_secret("DEPLOY", "-----BEGIN RSA PRIVATE KEY-----\nAAAA"));
    }
}
