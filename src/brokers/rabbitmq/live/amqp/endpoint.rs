//! Where the broker is, and connecting to it. The password stays in here.

use std::sync::Arc;
use std::time::{Duration, Instant};

use amq_protocol::frame::{AMQPFrame, parse_frame};
use futures_util::{AsyncReadExt, AsyncWriteExt};
use lapin::protocol::{AMQPClass, connection};
use lapin::tcp::{AMQPUriTcpExt, OwnedTLSConfig};
use lapin::types::AMQPValue;
use lapin::uri::AMQPUri;
use lapin::{Channel, Connection, ConnectionProperties};

use super::Observation;
use crate::base::problem::{Problem, Source};
use crate::engine::live::{Incident, Reporter};

/// How long any one exchange with the broker may take.
pub const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a run waits for a broker that has gone.
const OUTAGE_MAX: Duration = Duration::from_secs(60);
const RECONNECT_PAUSE: Duration = Duration::from_millis(500);
/// Short, so that a connection whose peer has vanished is noticed within a run.
const HEARTBEAT_SECONDS: u16 = 5;

pub type AmqpResult<T> = Result<T, String>;

/// Bounds an exchange with the broker, so that nothing can hang.
pub async fn with_timeout<T, E: ToString>(exchange: impl Future<Output = Result<T, E>>) -> AmqpResult<T> {
    match tokio::time::timeout(REPLY_TIMEOUT, exchange).await {
        Ok(result) => result.map_err(|error| error.to_string()),
        Err(_) => Err(format!("no answer within {} s", REPLY_TIMEOUT.as_secs())),
    }
}

#[derive(Clone)]
pub struct Endpoint {
    uri: Arc<AMQPUri>,
    /// Further certificates to trust, as PEM.
    authorities: Option<Arc<str>>,
}

impl Endpoint {
    pub fn new(url: &str, authorities: Option<&std::path::Path>) -> Result<Self, Problem> {
        let malformed = || {
            Problem::new("the broker's URL is not valid").help(
                "write amqp://USER:PASSWORD@HOST:5672/VHOST, with any /, ?, # or @ in the password percent-encoded",
            )
        };
        let mut uri: AMQPUri = url.parse().map_err(|_: String| malformed())?;
        // An unencoded `/`, `?` or `#` in a password would make its parts read as the host, the port and the virtual
        // host, which messages show. A URL with no host would fall back on a default one.
        let rest = url.split_once("://").map_or("", |parts| parts.1);
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        if path.contains('@')
            || authority.rsplit('@').next().is_none_or(|host| host.is_empty() || host.starts_with(':'))
        {
            return Err(malformed());
        }
        if uri.vhost.is_empty() {
            uri.vhost = "/".into();
        }
        uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
        if authorities.is_some() && uri.scheme == lapin::uri::AMQPScheme::AMQP {
            return Err(
                Problem::new("--ca has no effect on an amqp:// URL, which is not encrypted").help("use amqps://")
            );
        }
        Ok(Self { uri: Arc::new(uri), authorities: authorities.map(read_authorities).transpose()? })
    }

    fn tls(&self) -> OwnedTLSConfig {
        OwnedTLSConfig { identity: None, cert_chain: self.authorities.as_deref().map(String::from) }
    }

    pub async fn connect(&self) -> AmqpResult<Connection> {
        let properties = ConnectionProperties::default().with_connection_name("queuelab".into());
        let runtime = lapin::runtime::default_runtime().map_err(|error| error.to_string())?;
        with_timeout(Connection::connect_uri_with_config((*self.uri).clone(), properties, self.tls(), runtime)).await
    }

    /// The version in the broker's greeting. lapin does not keep that, so it takes a connection of its own.
    pub async fn version(&self) -> AmqpResult<String> {
        let runtime = lapin::runtime::default_runtime().map_err(|error| error.to_string())?;
        let greeting = with_timeout(async {
            let mut stream = self.uri.connect_with_config_async(self.tls().as_ref(), &runtime).await?;
            stream.write_all(b"AMQP\0\0\x09\x01").await?;
            stream.flush().await?;
            let mut frame = vec![0; 7];
            stream.read_exact(&mut frame).await?;
            // Another protocol's answer would read as the length of a frame that never comes.
            if frame[0] != lapin::protocol::constants::FRAME_METHOD {
                return Ok(frame);
            }
            frame.resize(8 + usize::from(u16::from_be_bytes([frame[5], frame[6]])), 0);
            stream.read_exact(&mut frame[7..]).await.map(|()| frame)
        });
        match parse_frame(&greeting.await?[..]) {
            Ok((_, AMQPFrame::Method(_, AMQPClass::Connection(connection::AMQPMethod::Start(start))))) => {
                let version = start.server_properties.inner().get("version").and_then(AMQPValue::as_long_string);
                version.map(ToString::to_string).ok_or_else(|| "it does not state its version".into())
            }
            _ => Err("it does not speak AMQP 0-9-1".into()),
        }
    }
}

/// A file with nothing in it to trust would otherwise show up only as the broker's certificate being refused.
fn read_authorities(path: &std::path::Path) -> Result<Arc<str>, Problem> {
    let source = Source::read(path)?;
    if !source.text.contains("-----BEGIN CERTIFICATE-----") {
        return Err(Problem::new(format!("{} holds no certificate", path.display())).help("--ca takes a PEM file"));
    }
    Ok(source.text.as_str().into())
}

/// Without the login.
impl std::fmt::Display for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}, virtual host {}", self.uri.authority.host, self.uri.authority.port, self.uri.vhost)
    }
}

/// A connection that is made again when it is next needed.
pub struct LazyConnection {
    endpoint: Endpoint,
    connection: Option<Connection>,
    reporter: Reporter<Observation>,
}

impl LazyConnection {
    pub fn new(endpoint: &Endpoint, reporter: &Reporter<Observation>) -> Self {
        Self { endpoint: endpoint.clone(), connection: None, reporter: reporter.clone() }
    }

    pub fn is_connected(&self) -> bool {
        self.connection.as_ref().is_some_and(|connection| connection.status().connected())
    }

    pub fn is_blocked(&self) -> bool {
        self.connection.as_ref().is_some_and(|connection| connection.status().blocked())
    }

    pub async fn channel(&mut self) -> AmqpResult<Channel> {
        let connection = match self.connection.take().filter(|connection| connection.status().connected()) {
            Some(connection) => connection,
            None => self.endpoint.connect().await?,
        };
        with_timeout(self.connection.insert(connection).create_channel()).await
    }

    /// Tries until the broker is back. If it stays away, the run is ended and there is no channel.
    pub async fn channel_after(&mut self, loss: &str) -> Option<Channel> {
        self.reporter.report(Incident::Reconnecting(loss.into()));
        let since = Instant::now();
        loop {
            tokio::time::sleep(RECONNECT_PAUSE).await;
            match self.channel().await {
                Ok(channel) => return Some(channel),
                Err(_) if since.elapsed() < OUTAGE_MAX => {}
                Err(error) => {
                    let cause = format!("the broker has been unreachable for {} s: {error}", OUTAGE_MAX.as_secs());
                    self.reporter.report(Incident::Fatal(cause));
                    return None;
                }
            }
        }
    }

    pub async fn close(&mut self) {
        if let Some(connection) = self.connection.take() {
            // A connection that the broker blocks never answers.
            let _ = tokio::time::timeout(Duration::from_secs(1), connection.close(200, "done".into())).await;
        }
    }
}
