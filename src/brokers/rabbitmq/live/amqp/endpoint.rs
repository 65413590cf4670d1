//! Where the broker is, and connecting to it. The password stays in here.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use amq_protocol::frame::{AMQPFrame, parse_frame};
use futures_util::{AsyncReadExt, AsyncWriteExt};
use lapin::protocol::{AMQPClass, connection};
use lapin::tcp::{AMQPUriTcpExt, OwnedIdentity, OwnedTLSConfig};
use lapin::types::AMQPValue;
use lapin::uri::AMQPUri;
use lapin::{Channel, Connection, ConnectionProperties};

use super::Observation;
use crate::base::problem::{Problem, Source};
use crate::engine::live::{Incident, Reporter};

/// How long any one exchange with the broker may take.
pub const REPLY_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a run waits for a broker that has gone.
pub const OUTAGE_MAX: Duration = Duration::from_secs(60);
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

/// Whether an error says that a queue's node is away, and not that the queue is gone or refuses.
pub fn is_node_down(error: &str) -> bool {
    ["home node", "stopped by supervisor", "crashed", "due to timeout"].iter().any(|words| error.contains(words))
}

#[derive(Clone)]
pub struct Endpoint {
    /// One for each node. Connections go to them in turn.
    uris: Arc<[AMQPUri]>,
    turn: Arc<AtomicUsize>,
    /// Further certificates to trust, as PEM.
    authorities: Option<Arc<str>>,
    identity: Option<OwnedIdentity>,
}

/// What a broker says of itself before the login.
pub struct Greeting {
    pub product: String,
    pub version: String,
}

fn malformed() -> Problem {
    Problem::new("the broker's URL is not valid")
        .help("write amqp://USER:PASSWORD@HOST:5672/VHOST, with any /, ?, # or @ in the password percent-encoded")
}

impl Endpoint {
    pub fn new(url: &str, authorities: Option<&Path>) -> Result<Self, Problem> {
        // An unencoded `/`, `?` or `#` in a password would make its parts read as the host, the port and the virtual
        // host, which messages show. A URL with no host would fall back on a default one.
        let (scheme, rest) = url.split_once("://").ok_or_else(malformed)?;
        let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (login, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
        let node = |host: &str| {
            let uri = format!("{scheme}://{login}{host}{path}").parse::<AMQPUri>().ok();
            let mut uri = uri
                .filter(|_| !path.contains('@') && !host.is_empty() && !host.starts_with(':'))
                .ok_or_else(malformed)?;
            if uri.vhost.is_empty() {
                uri.vhost = "/".into();
            }
            uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
            Ok(uri)
        };
        let uris: Arc<[AMQPUri]> = hosts.split(',').map(node).collect::<Result<_, Problem>>()?;
        let identity = read_identity(path.split_once('?').map_or("", |parts| parts.1))?;
        if (authorities.is_some() || identity.is_some()) && uris[0].scheme == lapin::uri::AMQPScheme::AMQP {
            let option = if authorities.is_some() { "--ca" } else { "`certfile`" };
            let problem = Problem::new(format!("{option} has no effect on an amqp:// URL, which is not encrypted"));
            return Err(problem.help("use amqps://"));
        }
        Ok(Self { uris, turn: Arc::default(), authorities: authorities.map(read_authorities).transpose()?, identity })
    }

    pub fn has_several_nodes(&self) -> bool {
        self.uris.len() > 1
    }

    /// What to try after a failure to connect.
    pub fn advice(&self, error: &str) -> &'static str {
        match () {
            _ if error.contains("CaUsedAsEndEntity") => {
                "the broker's certificate is marked as an authority, which TLS does not accept from a server; make it with CA:FALSE"
            }
            _ if ["CertificateRequired", "HandshakeFailure", "UnknownCA", "BadCertificate"]
                .iter()
                .any(|it| error.contains(it)) =>
            {
                "the broker wants a client certificate that it trusts; add ?certfile=FILE&keyfile=FILE to the URL"
            }
            _ if error.contains("certificate") && self.authorities.is_some() => {
                "check that --ca has the authority that signed it, and that it names this host"
            }
            _ if error.contains("certificate") => "to trust a private authority, add --ca FILE",
            _ => "check the URL's scheme, host and port",
        }
    }

    fn tls(&self) -> OwnedTLSConfig {
        OwnedTLSConfig { identity: self.identity.clone(), cert_chain: self.authorities.as_deref().map(String::from) }
    }

    /// Each node once, starting with the one whose turn it is.
    fn nodes(&self) -> impl Iterator<Item = &AMQPUri> {
        self.uris.iter().cycle().skip(self.turn.fetch_add(1, Relaxed) % self.uris.len()).take(self.uris.len())
    }

    pub async fn connect(&self) -> AmqpResult<Connection> {
        let mut connection = Err(String::new());
        for uri in self.nodes() {
            let properties = ConnectionProperties::default().with_connection_name("queuelab".into());
            let runtime = lapin::runtime::default_runtime().map_err(|error| error.to_string())?;
            connection =
                with_timeout(Connection::connect_uri_with_config(uri.clone(), properties, self.tls(), runtime)).await;
            if connection.is_ok() {
                break;
            }
        }
        connection
    }

    /// lapin does not keep the greeting, so it takes a connection of its own.
    pub async fn greeting(&self) -> AmqpResult<Greeting> {
        let mut greeting = Err(String::new());
        for uri in self.nodes() {
            greeting = self.greeting_of(uri).await;
            if greeting.is_ok() {
                break;
            }
        }
        greeting
    }

    async fn greeting_of(&self, uri: &AMQPUri) -> AmqpResult<Greeting> {
        let runtime = lapin::runtime::default_runtime().map_err(|error| error.to_string())?;
        let greeting = with_timeout(async {
            let mut stream = uri.connect_with_config_async(self.tls().as_ref(), &runtime).await?;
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
                let text = |key| {
                    start
                        .server_properties
                        .inner()
                        .get(key)
                        .and_then(AMQPValue::as_long_string)
                        .map(ToString::to_string)
                };
                let version = text("version").ok_or("it does not state its version")?;
                Ok(Greeting { product: text("product").unwrap_or_else(|| "An AMQP broker".into()), version })
            }
            _ => Err("it does not speak AMQP 0-9-1".into()),
        }
    }
}

/// The client certificate that a URL's query names, as RabbitMQ's own tools take it.
fn read_identity(query: &str) -> Result<Option<OwnedIdentity>, Problem> {
    let read = |key: &str| {
        let path = form_urlencoded::parse(query.as_bytes()).find(|pair| pair.0 == key).map(|pair| pair.1);
        path.map(|path| Source::read(Path::new(&*path)).map(|source| source.text.as_bytes().to_vec())).transpose()
    };
    match (read("certfile")?, read("keyfile")?) {
        (Some(pem), key) => Ok(Some(OwnedIdentity::PKCS8 { key: key.unwrap_or_else(|| pem.clone()), pem })),
        (None, Some(_)) => Err(Problem::new("the URL has a `keyfile`, but no `certfile`")),
        (None, None) => Ok(None),
    }
}

/// A file with nothing in it to trust would otherwise show up only as the broker's certificate being refused.
fn read_authorities(path: &Path) -> Result<Arc<str>, Problem> {
    let source = Source::read(path)?;
    if !source.text.contains("-----BEGIN CERTIFICATE-----") {
        return Err(Problem::new(format!("{} holds no certificate", path.display())).help("--ca takes a PEM file"));
    }
    Ok(source.text.as_str().into())
}

/// Without the login.
impl std::fmt::Display for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let nodes =
            Vec::from_iter(self.uris.iter().map(|uri| format!("{}:{}", uri.authority.host, uri.authority.port)));
        write!(f, "{}, virtual host {}", nodes.join(","), self.uris[0].vhost)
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
