//! A broker's broad policies neither change a run nor take its messages. `.ci/brokers/rabbitmq-policies` sets them.

use lapin::Connection;
use lapin::options::QueueDeclareOptions;

use crate::support::*;

#[test]
#[ignore = "needs a broker"]
fn federation_in_both_directions_takes_no_message() {
    let sandbox = Sandbox::new(
        "duration = '3s'\nqueue.q = {}\nproducer.p = { to = 'q', rate = 20, arrivals = 'constant', count = 40 }\n\
         consumer.c = { from = 'q', prefetch = 1, processing = '100ms' }\nexpect = ['total.lost == 0', 'total.duplicates == 0']",
    );
    sandbox.run(&["live", "scenario.toml", "--url", &format!("{}/near", broker_url())]).ended(0, &["2 of 2"]);
}

#[test]
#[ignore = "needs a broker"]
fn overflow_and_alternate_exchange_policies_do_not_apply() {
    let sandbox = Sandbox::new(
        "duration = '1s'\nexchange.x = {}\nqueue.q = { max_length = 10 }\n\
         producer.full = { to = 'q', count = 30 }\nproducer.stray = { exchange = 'x', count = 5 }\n\
         expect = ['total.lost_by.maxlen == 20', 'producer.full.refused == 0', 'total.lost_by.unroutable == 5']",
    );
    let url = format!("{}/limited", broker_url());
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let connection = Connection::connect(&url, Default::default()).await.unwrap();
        let channel = connection.create_channel().await.unwrap();
        let own = QueueDeclareOptions { exclusive: true, ..Default::default() };
        let declare = || channel.queue_declare("alternate".into(), own, Default::default());
        declare().await.unwrap();
        let bound = channel.queue_bind(
            "alternate".into(),
            "amq.fanout".into(),
            "".into(),
            Default::default(),
            Default::default(),
        );
        bound.await.unwrap();
        sandbox.run(&["live", "scenario.toml", "--url", &url]).ended(0, &["3 of 3"]);
        assert_eq!(declare().await.unwrap().message_count(), 0);
    });
}
