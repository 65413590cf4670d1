//! The workbench: a local page that reruns a scenario as its settings change.
//!
//! The page keeps the changes, and sends them with each request. The server keeps only each page's last runs.

mod document;
mod events;
mod guard;
mod page;
mod requests;

use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;

use axum::Router;
use axum::extract::rejection::JsonRejection;
use axum::extract::{DefaultBodyLimit, Json, Path, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde_json::json;

use self::guard::Guard;
use self::requests::{Request, Workbench};
use crate::base::failure::{Failure, Stopped};
use crate::base::problem::{Problem, Source};

const REQUEST_BYTES_MAX: usize = 1 << 20;
const SCRIPTS: [(&str, &str); 5] = [
    ("app.js", include_str!("web/app.js")),
    ("controls.js", include_str!("web/controls.js")),
    ("dom.js", include_str!("web/dom.js")),
    ("server.js", include_str!("web/server.js")),
    ("time.js", include_str!("web/time.js")),
];

pub struct Server {
    listener: TcpListener,
    guard: Guard,
    file: Option<PathBuf>,
}

impl Server {
    /// A file with a mistake in it is accepted, as the page shows the mistake and waits for it to be mended.
    pub fn bind(file: Option<PathBuf>, port: u16) -> Result<Self, Problem> {
        if let Some(file) = &file {
            if file.exists() && !file.is_file() || file.as_os_str() == "-" {
                return Err(Problem::new(
                    "the workbench needs a file that it can read again, and not a pipe or a folder",
                ));
            }
            Source::read(file)?;
        }
        let unusable =
            |error| Problem::new(format!("cannot listen on port {port}: {error}")).help("--port 0 picks a free one");
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(unusable)?;
        let guard = Guard::new(listener.local_addr().map_err(unusable)?.port())?;
        Ok(Self { listener, guard, file })
    }

    pub fn url(&self) -> String {
        self.guard.url()
    }

    /// Serves until the process ends.
    pub fn run(self) -> Result<(), Failure> {
        let routes = Router::new()
            .route("/{token}/", get(|| async { text("text/html", include_str!("web/index.html").into()) }))
            .route("/{token}/{name}", get(asset).post(answer))
            .layer(DefaultBodyLimit::max(REQUEST_BYTES_MAX))
            .layer(axum::middleware::from_fn_with_state(self.guard, guard::check))
            .with_state(Arc::new(Workbench::new(self.file)));
        let serve = async {
            self.listener.set_nonblocking(true)?;
            axum::serve(tokio::net::TcpListener::from_std(self.listener)?, routes).await
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let stopped = |error| Stopped { cause: format!("the workbench stopped: {error}"), fix: String::new() };
        Ok(runtime.and_then(|runtime| runtime.block_on(serve)).map_err(stopped)?)
    }
}

fn text(kind: &str, body: String) -> Response {
    ([(header::CONTENT_TYPE, format!("{kind}; charset=utf-8"))], body).into_response()
}

async fn asset(Path((_, name)): Path<(String, String)>) -> Response {
    match SCRIPTS.iter().find(|script| script.0 == name) {
        Some((_, script)) => text("text/javascript", script.to_string()),
        None if name == "app.css" => text("text/css", crate::report::workbench::style() + include_str!("web/app.css")),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

async fn answer(
    State(workbench): State<Arc<Workbench>>,
    Path((_, action)): Path<(String, String)>,
    request: Result<Json<Request>, JsonRejection>,
) -> Response {
    let refuse = |status, message: String| (status, Json(json!({ "problem": { "text": message } }))).into_response();
    let request = match request {
        Ok(Json(request)) => request,
        Err(rejection) if rejection.status() == StatusCode::PAYLOAD_TOO_LARGE => {
            return refuse(
                rejection.status(),
                format!("This request is larger than the limit of {} MiB.", REQUEST_BYTES_MAX >> 20),
            );
        }
        Err(rejection) => return refuse(rejection.status(), rejection.body_text()),
    };
    // A run takes a thread of its own, so that the page can go on asking for its progress.
    match tokio::task::spawn_blocking(move || workbench.answer(&action, &request)).await {
        Ok(answer) => Json(answer).into_response(),
        Err(_) => refuse(
            StatusCode::INTERNAL_SERVER_ERROR,
            "This is a fault in queuelab. Please report it with the scenario.".into(),
        ),
    }
}
