//! A real producer, and the thread that reports what the broker has written.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext, PurgeConfig};
use rdkafka::{ClientContext, Message};

use super::session::PATIENCE;
use super::{KafkaSession, Observation};
use crate::base::time::{MILLISECOND, MINUTE};
use crate::brokers::log::LogProducer;
use crate::engine::live::{Incident, Reporter};

/// So long after its first report, a batch of them is passed on.
const GATHERING: Duration = Duration::from_millis(1);

pub struct RecordSender {
    producer: Arc<BaseProducer<Reports>>,
    is_closed: Arc<AtomicBool>,
}

struct Reports {
    gathered: Mutex<Vec<Observation>>,
}

impl Reports {
    fn add(&self, observation: Observation) {
        self.gathered.lock().expect("nothing panics").push(observation);
    }
}

impl ClientContext for Reports {
    fn error(&self, error: KafkaError, _: &str) {
        if error.rdkafka_error_code() == Some(Code::AllBrokersDown) {
            self.add(Incident::Reconnecting("no broker answered".into()).into());
        }
    }
}

impl ProducerContext for Reports {
    type DeliveryOpaque = usize;

    /// After a failure nobody knows whether the broker has the record, so the offsets that follow could mean anything.
    fn delivery(&self, result: &DeliveryResult, ticket: usize) {
        self.add(match result.as_ref().map(|record| u64::try_from(record.offset())) {
            Ok(Ok(offset)) => Observation::Written { ticket, offset },
            Ok(Err(_)) => Incident::Fatal("the broker did not say where it wrote a record".into()).into(),
            Err((error, _)) => Incident::Fatal(format!("the broker did not take a record ({error})")).into(),
        });
    }
}

impl RecordSender {
    pub fn connect(
        session: &KafkaSession,
        settings: LogProducer,
        topics: &[&String],
        reporter: Reporter<Observation>,
    ) -> Result<Self, KafkaError> {
        let mut config = session.endpoint.config();
        let timeout = settings.buffer.map_or(2 * MINUTE, |buffer| buffer.delivery_timeout);
        config
            .set("enable.idempotence", "true")
            .set("linger.ms", (settings.linger as f64 / MILLISECOND as f64).to_string())
            .set("message.max.bytes", (2 << 20).to_string())
            .set("message.timeout.ms", (timeout / MILLISECOND).clamp(1, i32::MAX as u64).to_string());
        let producer: Arc<BaseProducer<_>> =
            Arc::new(config.create_with_context(Reports { gathered: Mutex::default() })?);
        // The first send would otherwise wait for this.
        topics.iter().try_for_each(|topic| producer.client().fetch_metadata(Some(topic), PATIENCE).map(drop))?;
        let sender = Self { producer: producer.clone(), is_closed: Arc::default() };
        let (is_closed, interrupted) = (sender.is_closed.clone(), session.interrupted.clone());
        std::thread::spawn(move || {
            while !is_closed.load(Relaxed) {
                producer.poll(GATHERING);
                if interrupted.load(Relaxed) {
                    producer.context().add(Incident::Interrupted.into());
                }
                reporter.report_all(std::mem::take(&mut producer.context().gathered.lock().expect("nothing panics")));
            }
            producer.purge(PurgeConfig::default().queue().inflight());
        });
        Ok(sender)
    }

    /// Says whether the client had room for it.
    pub fn send(&self, ticket: usize, (topic, number): (&str, usize), key: Option<u32>, payload: &[u8]) -> bool {
        let mut digits = itoa::Buffer::new();
        let mut record = BaseRecord::with_opaque_to(topic, ticket).partition(number as i32).payload(payload);
        record.key = key.map(|key| digits.format(key));
        match self.producer.send(record) {
            Err((KafkaError::MessageProduction(Code::QueueFull), _)) => return false,
            Err((error, _)) => {
                self.producer.context().add(Incident::Fatal(format!("cannot send a record ({error})")).into())
            }
            Ok(()) => {}
        }
        true
    }
}

impl Drop for RecordSender {
    fn drop(&mut self) {
        self.is_closed.store(true, Relaxed);
    }
}
