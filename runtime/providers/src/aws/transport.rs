//! The AWS SDK's requests for credentials, sent through our own proxies and roots.

use std::error::Error;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use reqwest::Url;

use crate::http::{HttpClient, read_limited_body};

const MAX_BODY_BYTES: usize = 1 << 20;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) fn client(http: Arc<HttpClient>) -> SharedHttpClient {
    http_client_fn(move |settings, _| {
        // Instance metadata gets very little time, since most machines have none.
        let timeout = settings.read_timeout().unwrap_or(DEFAULT_TIMEOUT);
        SharedHttpConnector::new(Transport { http: http.clone(), timeout })
    })
}

#[derive(Clone)]
struct Transport {
    http: Arc<HttpClient>,
    timeout: Duration,
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Transport")
    }
}

impl HttpConnector for Transport {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let transport = self.clone();
        HttpConnectorFuture::new(async move {
            transport.send(request).await.map_err(ConnectorError::io)
        })
    }
}

impl Transport {
    async fn send(
        &self,
        request: HttpRequest,
    ) -> Result<HttpResponse, Box<dyn Error + Send + Sync>> {
        let url = Url::parse(request.uri())?;
        let mut builder = self.http.client(&url)?.request(request.method().parse()?, url.clone());
        for (name, value) in request.headers().iter() {
            builder = builder.header(name, value);
        }
        let builder = builder.body(request.body().bytes().unwrap_or_default().to_vec());

        let mut response = match builder.timeout(self.timeout).send().await {
            Ok(response) => response,
            Err(error) if let Some(diagnosis) = self.http.diagnose(&url, &error) => {
                Err(diagnosis.message)?
            }
            Err(error) => Err(error)?,
        };

        let mut body = Vec::new();
        read_limited_body(&mut response, &mut body, MAX_BODY_BYTES).await?;

        let mut sdk_response =
            HttpResponse::new(response.status().as_u16().try_into()?, body.into());
        for (name, value) in response.headers() {
            let value = String::from_utf8_lossy(value.as_bytes()).into_owned();
            sdk_response.headers_mut().try_append(name.to_string(), value)?;
        }
        Ok(sdk_response)
    }
}
