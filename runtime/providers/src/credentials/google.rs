//! Google's Application Default Credentials.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rustls::SignatureScheme;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use super::token::Token;
use super::token_service::ServiceRequest;
use super::{
    Credential, CredentialSource, FetchError, SourceContext, program, read_file, require_path_in,
};
use crate::env::{Env, Setting};

const FILE_VARIABLE: &str = "GOOGLE_APPLICATION_CREDENTIALS";
const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const JWT_GRANT: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const ASSERTION_SECONDS: i64 = 3600;
/// Unlike the server's name, its address is never sent to a proxy.
const METADATA_ADDRESS: &str = "169.254.169.254";
const METADATA_VARIABLES: [&str; 3] = ["GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP"];
/// gcloud does not say when its token expires. Most last an hour, and none less than this.
const GCLOUD_TOKEN_LIFETIME: Duration = Duration::from_mins(10);
const LOGIN_ADVICE: &str =
    "run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS";

pub(crate) struct GoogleTokens {
    pub(crate) context: SourceContext,
    /// Whether no setting names the project, so that each credential must.
    pub(crate) needs_project: bool,
}

impl CredentialSource for GoogleTokens {
    fn fetch(&self) -> BoxFuture<'_, Result<Credential, FetchError>> {
        self.fetch_credential().boxed()
    }

    fn name(&self) -> String {
        "your Google credentials".into()
    }

    fn advice(&self) -> &'static str {
        "Run `gcloud auth application-default login`, or check GOOGLE_APPLICATION_CREDENTIALS"
    }
}

impl GoogleTokens {
    /// The file is looked for each time, so a new login mends a run that is waiting.
    async fn fetch_credential(&self) -> Result<Credential, FetchError> {
        let env = &self.context.env;
        require_path_in(FILE_VARIABLE, env)?;
        let mut credential = match credentials_path(env) {
            Some(path) => self.fetch_with_file(&path).await.map_err(|error| {
                error.with_context(&format!("cannot get a Google token with {}", path.display()))
            })?,
            None => self.fetch_from_metadata().await?,
        };
        if let Some(project) = env.var("GOOGLE_CLOUD_QUOTA_PROJECT") {
            credential.quota_project = Some(project.into());
        }
        Ok(credential)
    }

    async fn fetch_with_file(&self, path: &Path) -> Result<Credential, FetchError> {
        let file = read_json(path)?;
        let token_url = file["token_uri"].as_str().unwrap_or(TOKEN_URL);
        let token = match required(&file, "type")? {
            "service_account" => {
                let assertion = self.signed_assertion(&file)?;
                let form = [("grant_type", JWT_GRANT), ("assertion", &assertion)];
                ServiceRequest::post_form(token_url, &form)?.fetch_token(&self.context).await?
            }
            "authorized_user" => self.refresh_user_login(token_url, &file).await?,
            other => self.token_from_gcloud(path, other).await?,
        };
        Ok(Credential {
            project: default_project(&self.context.env).map(|project| project.value),
            quota_project: file["quota_project_id"].as_str().map(Into::into),
            ..token.into_bearer()
        })
    }

    fn signed_assertion(&self, file: &Value) -> Result<String, FetchError> {
        let now = jiff::Timestamp::now().as_second();
        let mut header = json!({"alg": "RS256", "typ": "JWT"});
        if let Some(id) = file["private_key_id"].as_str() {
            header["kid"] = id.into();
        }
        let claims = json!({
            "iss": required(file, "client_email")?,
            "scope": SCOPE,
            "aud": TOKEN_URL,
            "iat": now,
            "exp": now + ASSERTION_SECONDS,
        });
        let parts = [header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
        let message = parts.join(".");

        let signature = self
            .sign(required(file, "private_key")?, &message)
            .ok_or(FetchError::new("its `private_key` is not an RSA key in PEM form"))?;
        Ok(format!("{message}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)))
    }

    fn sign(&self, pem: &str, message: &str) -> Option<Vec<u8>> {
        let der = PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()?;
        let key = self.context.http.crypto().key_provider.load_private_key(der).ok()?;
        key.choose_scheme(&[SignatureScheme::RSA_PKCS1_SHA256])?.sign(message.as_bytes()).ok()
    }

    async fn refresh_user_login(&self, url: &str, file: &Value) -> Result<Token, FetchError> {
        let mut form = vec![("grant_type", "refresh_token")];
        for name in ["client_id", "client_secret", "refresh_token"] {
            form.push((name, required(file, name)?));
        }
        self.context.secrets.add_keys(file["refresh_token"].as_str());

        let fetched = ServiceRequest::post_form(url, &form)?.fetch_token(&self.context).await;
        fetched.map_err(|mut error| {
            if !error.is_transient {
                error.message += ". Run `gcloud auth application-default login`";
            }
            error
        })
    }

    /// Covers the other types of file, such as identity federation and impersonation.
    async fn token_from_gcloud(&self, path: &Path, kind: &str) -> Result<Token, FetchError> {
        let Some(mut gcloud) = program::find(&self.context, "gcloud") else {
            let note = program::SEARCH_NOTE;
            return Err(FetchError::new(format!(
                "its type, {kind}, needs `gcloud` on PATH ({note})"
            )));
        };
        gcloud.args(["auth", "application-default", "print-access-token"]);
        gcloud.env(FILE_VARIABLE, path);
        // The file can name a command for gcloud to run.
        if self.context.writable_folders.contains(path) {
            gcloud.env("GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES", "0");
        }

        let output = program::run_tool(&self.context, gcloud).await;
        let token = output.and_then(|output| Token::from_output(&output));
        let token = token.map_err(|error| error.with_context("gcloud"))?;
        Ok(Token { expires_at: Some(SystemTime::now() + GCLOUD_TOKEN_LIFETIME), ..token })
    }

    async fn fetch_from_metadata(&self) -> Result<Credential, FetchError> {
        let env = &self.context.env;
        let not_found = format!("no Google credentials found; {LOGIN_ADVICE}");
        if env.var("NO_GCE_CHECK").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Err(FetchError::new(not_found));
        }
        let host = METADATA_VARIABLES.iter().find_map(|name| env.var(name));
        let request = |path: &str, query: &[(&str, &str)]| {
            let url =
                format!("http://{}/computeMetadata/v1/{path}", host.unwrap_or(METADATA_ADDRESS));
            ServiceRequest::get_metadata(&url, query)?.with_header("metadata-flavor", "Google")
        };

        let token = request("instance/service-accounts/default/token", &[("scopes", SCOPE)])?;
        let token = token.fetch_token(&self.context).await.map_err(|error| FetchError {
            message: format!("{not_found}. The metadata server gave none: {}", error.message),
            // Without the variable, the likely cause is that this machine is not Google's.
            is_transient: error.is_transient && host.is_some(),
        })?;
        let mut credential = token.into_bearer();
        if self.needs_project {
            let project = request("project/project-id", &[])?.fetch_text(&self.context).await;
            let advice = "cannot find the project; set GOOGLE_CLOUD_PROJECT";
            let project = project.map_err(|error| error.with_context(advice))?;
            credential.project = Some(project.trim().into());
        }
        Ok(credential)
    }
}

/// The credentials file, if the user names one or gcloud has left one.
pub(crate) fn credentials_path(env: &Env) -> Option<PathBuf> {
    let from_gcloud = || Some(gcloud_folder(env)?.join("application_default_credentials.json"));
    env.path(FILE_VARIABLE).or_else(|| from_gcloud().filter(|path| path.exists()))
}

/// Checks that the credentials file, if there is one, can be read.
pub(crate) fn check_credentials_file(env: &Env) -> Result<(), FetchError> {
    require_path_in(FILE_VARIABLE, env)?;
    credentials_path(env).map_or(Ok(()), |path| read_json(&path).map(drop))
}

/// The project that the credentials file or gcloud's configuration names.
pub(crate) fn default_project(env: &Env) -> Option<Setting> {
    let file = credentials_path(env).and_then(|path| read_json(&path).ok()).unwrap_or_default();
    let from_file =
        |field: &str| Some(Setting::new("your Google credentials' project", file[field].as_str()?));
    from_file("project_id")
        .or_else(|| env.first_set(&["CLOUDSDK_CORE_PROJECT"]))
        .or_else(|| gcloud_project(env))
        .or_else(|| from_file("quota_project_id"))
}

/// Reads `project` from the section `core` of gcloud's active configuration. Asking gcloud itself
/// would add a second to every start.
fn gcloud_project(env: &Env) -> Option<Setting> {
    let folder = gcloud_folder(env)?;
    let active = read_file(&folder.join("active_config")).unwrap_or_else(|_| "default".into());
    let name = env.var("CLOUDSDK_ACTIVE_CONFIG_NAME").unwrap_or(active.trim());
    let configuration = read_file(&folder.join(format!("configurations/config_{name}"))).ok()?;

    let section = configuration.lines().map(str::trim).skip_while(|line| *line != "[core]").skip(1);
    let mut properties =
        section.take_while(|line| !line.starts_with('[')).filter_map(|line| line.split_once('='));
    let (_, project) = properties.find(|(key, _)| key.trim() == "project")?;
    Some(Setting::new("gcloud's project", project.trim()))
}

fn gcloud_folder(env: &Env) -> Option<PathBuf> {
    env.path("CLOUDSDK_CONFIG").or_else(|| Some(env.path("HOME")?.join(".config/gcloud")))
}

fn read_json(path: &Path) -> Result<Value, FetchError> {
    // An error in the syntax gives a position, and quotes nothing.
    serde_json::from_str(&read_file(path)?)
        .map_err(|error| FetchError::new(format!("{} is not JSON: {error}", path.display())))
}

fn required<'a>(file: &'a Value, field: &str) -> Result<&'a str, FetchError> {
    file[field].as_str().ok_or_else(|| FetchError::new(format!("it has no `{field}`")))
}
