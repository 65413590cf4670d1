//! A consumer that takes 20 ms and then replies. `cargo run --example service -- URL QUEUE`

use futures_util::StreamExt;
use lapin::options::QueueDeclareOptions;
use lapin::{BasicProperties, Connection};

#[tokio::main]
async fn main() -> lapin::Result<()> {
    let [url, queue] = [1, 2].map(|nth| std::env::args().nth(nth).expect("give a URL and a queue"));
    serve(&url, &queue).await
}

pub async fn serve(url: &str, queue: &str) -> lapin::Result<()> {
    let connection = Connection::connect(url, Default::default()).await?;
    let channel = connection.create_channel().await?;
    channel.queue_declare(queue.into(), QueueDeclareOptions::durable(), Default::default()).await?;
    channel.basic_qos(2, Default::default()).await?;
    let mut orders = channel.basic_consume(queue.into(), "".into(), Default::default(), Default::default()).await?;
    while let Some(order) = orders.next().await.transpose()? {
        std::thread::sleep(std::time::Duration::from_millis(20)); // Your work goes here.
        if let (Some(to), Some(id)) = (order.properties.reply_to(), order.properties.correlation_id()) {
            let reply = BasicProperties::default().with_correlation_id(id.clone());
            channel.basic_publish("".into(), to.clone(), Default::default(), b"done", reply).await?;
        }
        order.ack(Default::default()).await?;
    }
    Ok(())
}
