package queuelab.fidelity;

import java.util.List;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.MessageExt;

/** One instance of a service with a push consumer. Its listener throws on a failure. */
final class RocketMqConsumer implements Application {
    private final Handler handler;
    private final DefaultMQPushConsumer consumer;

    RocketMqConsumer(Settings settings) throws MQClientException {
        handler = new Handler(settings);
        String name = settings.required("name");
        consumer = new DefaultMQPushConsumer(name);
        consumer.setNamesrvAddr(settings.required("address"));
        consumer.setInstanceName(settings.required("instance"));
        consumer.subscribe(name, "*");
        settings.number("threads").ifPresent(consumer::setConsumeThreadMin);
        settings.number("threads").ifPresent(consumer::setConsumeThreadMax);
        settings.number("batch.size").ifPresent(consumer::setConsumeMessageBatchMaxSize);
        settings.number("pull_batch_size").ifPresent(consumer::setPullBatchSize);
        settings.number("pull_threshold").ifPresent(consumer::setPullThresholdForQueue);
        settings.number("max_reconsume_times").ifPresent(consumer::setMaxReconsumeTimes);
        settings.number("suspend").ifPresent(consumer::setSuspendCurrentQueueTimeMillis);
        settings.number("grace").ifPresent(consumer::setAwaitTerminationMillisWhenShutdown);
        if (settings.is("orderly", "true")) {
            consumer.registerMessageListener((MessageListenerOrderly) (messages, context) -> {
                handle(messages);
                return ConsumeOrderlyStatus.SUCCESS;
            });
        } else {
            consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
                handle(messages);
                return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
            });
        }
        // Loads the client's classes now, so that joining the group takes no longer than the protocol does.
        DefaultMQProducer unused = new DefaultMQProducer("unused");
        unused.setNamesrvAddr(settings.required("address"));
        unused.start();
        unused.fetchPublishMessageQueues(name);
        unused.shutdown();
    }

    private void handle(List<MessageExt> messages) {
        handler.handle(messages.stream().map(MessageExt::getBody).toList());
    }

    @Override
    public void execute(String... command) throws MQClientException {
        if ("start".equals(command[0])) {
            consumer.start();
            Main.log("assigned", "");
        } else {
            handler.setDependency(command[0]);
        }
    }

    @Override
    public void stop() {
        consumer.shutdown();
    }
}
