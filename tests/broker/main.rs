//! Live mode, and the cases on which the model and a real broker must agree.
//!
//! The ignored tests need a broker: set `QUEUELAB_TEST_URL` to what `.ci/rabbitmq start DIR` prints.
//! Those on Kafka need `QUEUELAB_TEST_KAFKA_URL`, and two of them the folder of `.ci/brokers/kafka-tls`, as `.ci/run` shows.

mod audit;
mod cases;
mod conformance;
mod external;
mod kafka_cases;
mod kafka_external;
mod kafka_safety;
mod limit;
mod policies;
mod refusals;
mod safety;
mod shared_broker;
mod support;
