//! Where a broker is and how to log in: the URL, and the TLS and SASL settings of a client properties file.

use std::collections::BTreeMap;
use std::path::Path;

use rdkafka::ClientConfig;
use rdkafka::error::KafkaError;
use regex::Regex;

use crate::base::problem::{Problem, Source};
use crate::engine::live::Credentials;

/// These settings of the Java client have another name in librdkafka.
const RENAMED: [(&str, &str); 3] = [
    ("ssl.truststore.certificates", "ssl.ca.pem"),
    ("ssl.keystore.certificate.chain", "ssl.certificate.pem"),
    ("ssl.keystore.key", "ssl.key.pem"),
];
/// OpenSSL agrees on these by itself.
const NEGOTIATED: [&str; 3] = ["ssl.protocol", "ssl.enabled.protocols", "ssl.truststore.password"];

type Properties = BTreeMap<String, String>;

/// It has no `Debug`, so that its passwords cannot be printed.
#[derive(Clone)]
pub struct Endpoint {
    servers: String,
    security: Properties,
}

impl Endpoint {
    pub fn new(url: &str, credentials: Credentials) -> Result<Self, Problem> {
        let servers = url.strip_prefix("kafka://").unwrap_or_default().trim_end_matches('/');
        let server = Regex::new(r"^([\w.-]+|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?$").expect("the pattern is valid");
        if !servers.split(',').all(|it| server.is_match(it)) {
            let help = "write kafka://HOST:PORT, with commas between several; a login goes in --client-config FILE";
            return Err(Problem::new("the broker's URL is not valid").help(help));
        }
        let mut security = credentials.client_config.map(read_security).transpose()?.unwrap_or_default();
        if let Some(authorities) = credentials.authorities {
            security.insert("ssl.ca.location".into(), authorities.display().to_string());
            let protocol = security.entry("security.protocol".into()).or_insert("SSL".into());
            if protocol.to_uppercase().ends_with("PLAINTEXT") {
                return Err(Problem::new("--ca does nothing, because `security.protocol` has no TLS"));
            }
        }
        let endpoint = Self { servers: servers.into(), security };
        match endpoint.config().create_native_config() {
            // With its `=` left out, a line's secret is part of its key.
            Err(KafkaError::ClientConfig(_, _, _, value)) if value.is_empty() => {
                Err(Problem::new("a line of the client properties has no value").help("write each as NAME=VALUE"))
            }
            Err(KafkaError::ClientConfig(_, _, key, _)) => {
                let problem =
                    Problem::new(format!("librdkafka does not take `{key}` as the client properties have it"));
                Err(problem.help("correct it, or remove it"))
            }
            _ => Ok(endpoint),
        }
    }

    /// What every client starts from. Metrics are not pushed to the broker.
    pub fn config(&self) -> ClientConfig {
        let mut config = ClientConfig::from_iter(self.security.clone());
        config.set("bootstrap.servers", &self.servers).set("client.id", "queuelab").set("enable.metrics.push", "false");
        config.set("allow.auto.create.topics", "false").set("socket.nagle.disable", "true");
        config
    }

    /// A text from librdkafka or the broker, made safe to show.
    pub fn without_secrets(&self, text: impl ToString) -> String {
        let is_secret = |key: &str| ["password", "secret", "key.pem"].iter().any(|word| key.contains(word));
        let secrets = self.security.iter().filter(|(key, value)| is_secret(key) && !value.is_empty());
        secrets.fold(text.to_string(), |text, (_, secret)| text.replace(secret, "***"))
    }
}

impl std::fmt::Display for Endpoint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "kafka://{}", self.servers)
    }
}

/// Takes the names of the Java client and of librdkafka. No error quotes the file, because it holds passwords.
fn read_security(path: &Path) -> Result<Properties, Problem> {
    let problem = |message: &str| Problem::new(format!("{}: {message}", path.display()));
    let source = Source::read(path)?;
    let mut all = Properties::new();
    java_properties::PropertiesIter::new_with_encoding(source.text.as_bytes(), encoding_rs::UTF_8)
        .read_into(|key, value| _ = all.insert(key.to_lowercase(), value.trim().into()))
        .map_err(|_| problem("this is not a properties file"))?;
    let is_security =
        |key: &str| ["security.", "ssl.", "sasl.", "enable.ssl."].iter().any(|start| key.starts_with(start));
    all.retain(|key, _| is_security(key) && !NEGOTIATED.contains(&key.as_str()));
    if !all.contains_key("security.protocol") {
        return Err(problem("it has no `security.protocol`").help("add one, such as security.protocol=SASL_SSL"));
    }
    if let Some(jaas) = all.remove("sasl.jaas.config") {
        let option = Regex::new(r#"\b(username|password)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([^\s;]+))"#);
        for found in option.expect("the pattern is valid").captures_iter(&jaas) {
            let value = found.iter().skip(2).flatten().next().map_or("", |value| value.as_str());
            all.insert(format!("sasl.{}", &found[1]), value.replace("\\\"", "\"").replace("\\\\", "\\"));
        }
        if !all.contains_key("sasl.password") {
            let problem = problem("`sasl.jaas.config` has no username and password");
            return Err(problem.help("live mode logs in with PLAIN or SCRAM, or with a client certificate"));
        }
    }
    if all.contains_key("sasl.password") && !all.keys().any(|key| key.starts_with("sasl.mechanism")) {
        return Err(
            problem("it has a login, but no `sasl.mechanism`").help("add PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
        );
    }
    translate_stores(&mut all).map_err(|key| {
        problem(&format!("`{key}` is in a format that only Java reads"))
            .help("export it with `keytool` and `openssl pkcs12`, and set its `type` to PEM")
    })?;
    for (java, own) in RENAMED {
        all.remove(java).and_then(|value| all.insert(own.into(), value));
    }
    // Java switches the check off with an empty value.
    all.entry("ssl.endpoint.identification.algorithm".into()).and_modify(|value| {
        *value = if value.is_empty() { "none".into() } else { value.to_lowercase() };
    });
    Ok(all)
}

/// Fails with the key of a store that OpenSSL cannot read.
fn translate_stores(all: &mut Properties) -> Result<(), &'static str> {
    let mut kind = |store: &str| all.remove(&format!("ssl.{store}.type")).unwrap_or_default().to_uppercase();
    let (trusted, own) = (kind("truststore"), kind("keystore"));
    match all.remove("ssl.truststore.location") {
        Some(path) if trusted == "PEM" => _ = all.insert("ssl.ca.location".into(), path),
        Some(_) => return Err("ssl.truststore.location"),
        None => {}
    }
    match all.get("ssl.keystore.location").cloned() {
        Some(path) if own == "PEM" => {
            all.remove("ssl.keystore.location");
            all.extend(["ssl.certificate.location", "ssl.key.location"].map(|key| (key.into(), path.clone())));
        }
        Some(path) if own == "JKS" || path.ends_with(".jks") => return Err("ssl.keystore.location"),
        _ => {}
    }
    Ok(())
}
