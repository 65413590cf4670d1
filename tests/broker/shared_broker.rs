//! A run never fills a broker that others use.

use lapin::Connection;
use lapin::options::QueueDeclareOptions;

use crate::support::*;

#[test]
fn a_flood_that_the_simulation_foresees_is_refused_before_connecting() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("amqp://{}", port.local_addr().unwrap());
    let flood = ["--set", "producer.app={rate=2000, size='1MiB'}", "--set", "consumer.worker.processing=1s"];
    Sandbox::new(SMALL)
        .run(&[&["live", "scenario.toml", "--url", &url][..], &flood].concat())
        .ended(2, &["100 messages", "--max-backlog"]);
    port.set_nonblocking(true).unwrap();
    assert!(port.accept().is_err());
}

#[test]
#[ignore = "needs a broker"]
fn a_flood_that_it_does_not_foresee_is_stopped_and_a_bystander_keeps_publishing() {
    // The simulated broker has no limits, so its backlog stays small.
    let sandbox = Sandbox::new(
        "duration = '20s'\nbroker = { rtt = 0, queue_rate = 'unlimited' }\nqueue.q = {}\n\
         producer.p = { to = 'q', rate = 20000, size = '64KiB' }\nconsumer.c = { from = 'q', prefetch = 1 }",
    );
    std::thread::scope(|scope| {
        let flood = scope.spawn(|| sandbox.run(&["live", "scenario.toml", "--url", &broker_url()]));
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let connection = Connection::connect(&broker_url(), Default::default()).await.unwrap();
            let channel = connection.create_channel().await.unwrap();
            channel.confirm_select(Default::default()).await.unwrap();
            let options = QueueDeclareOptions { exclusive: true, ..Default::default() };
            let queue = channel.queue_declare("".into(), options, Default::default()).await.unwrap();
            while !flood.is_finished() {
                let sent = channel.basic_publish(
                    "".into(),
                    queue.name().clone(),
                    Default::default(),
                    b"mine",
                    Default::default(),
                );
                assert!(sent.await.unwrap().await.unwrap().is_ack() && !connection.status().blocked());
                tokio::time::sleep(std::time::Duration::from_millis(20)).await;
            }
        });
        flood.join().unwrap().ended(3, &["the backlog passed the limit of 100.0 MiB"]);
    });
}
