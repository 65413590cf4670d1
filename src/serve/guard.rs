//! Keeps out other users of this machine, and other web sites in the same browser.

use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::base::problem::Problem;

const HEADERS: [(header::HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    ),
    (header::REFERRER_POLICY, "same-origin"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];

#[derive(Clone)]
pub struct Guard {
    port: u16,
    token: u128,
}

impl Guard {
    pub fn new(port: u16) -> Result<Self, Problem> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(|error| Problem::new(format!("cannot make a random token: {error}")))?;
        Ok(Self { port, token: u128::from_le_bytes(bytes) })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/{:032x}/", self.port, self.token)
    }

    fn refusal(&self, request: &Request) -> Option<&'static str> {
        let sent = |name| request.headers().get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default());
        // Any other name could be one that a web site has pointed at this machine.
        let is_ours =
            |host: &&str| ["127.0.0.1", "localhost"].iter().any(|name| *host == format!("{name}:{}", self.port));
        let Some(host) = sent(header::HOST).filter(is_ours) else {
            return Some("The workbench answers only as 127.0.0.1 or localhost.");
        };
        if sent(header::ORIGIN).is_some_and(|origin| origin.strip_prefix("http://") != Some(host)) {
            return Some("The workbench answers only its own page.");
        }
        let token = request.uri().path().split('/').nth(1).and_then(|token| u128::from_str_radix(token, 16).ok());
        (token != Some(self.token)).then_some("Open the whole address that `queuelab serve` printed.")
    }
}

pub async fn check(State(guard): State<Guard>, request: Request, next: Next) -> Response {
    let mut response = match guard.refusal(&request) {
        Some(reason) => (StatusCode::FORBIDDEN, reason).into_response(),
        None => next.run(request).await,
    };
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
