package queuelab.fidelity;

import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.selector.SelectMessageQueueByHash;
import org.apache.rocketmq.common.MixAll;
import org.apache.rocketmq.common.TopicConfig;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.remoting.protocol.subscription.SubscriptionGroupConfig;
import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;

/** RocketMQ's producer. It also makes the topics, and watches the group. */
final class RocketMqSender implements Application {
    private final String name;
    private final boolean selectsByKey;
    private final DefaultMQAdminExt admin = new DefaultMQAdminExt();
    private final DefaultMQProducer producer;
    private final AtomicLong written = new AtomicLong();
    private final LagWatcher lag = new LagWatcher();

    RocketMqSender(Settings settings) throws Exception {
        name = settings.required("name");
        selectsByKey = settings.is("route", "key");
        admin.setNamesrvAddr(settings.required("address"));
        admin.start();
        String broker = admin.examineBrokerClusterInfo().getBrokerAddrTable().values().iterator().next().selectBrokerAddr();
        int queues = settings.number("partitions").orElseThrow();
        admin.createAndUpdateTopicConfig(broker, new TopicConfig(name, queues, queues));
        var group = new SubscriptionGroupConfig();
        group.setGroupName(name);
        admin.createAndUpdateSubscriptionGroupConfig(broker, group);
        // A group that has run before has these. A new one would take up to 30 s to find its retry topic.
        for (String topic : List.of(MixAll.getRetryTopic(name), MixAll.getDLQTopic(name))) {
            admin.createAndUpdateTopicConfig(broker, new TopicConfig(topic, 1, 1));
        }
        // The name server hears of new topics a moment later.
        Thread.sleep(3000);
        producer = new DefaultMQProducer(name + "-producer");
        producer.setNamesrvAddr(settings.required("address"));
        // Padding compresses to nothing, which real payloads do not.
        producer.setCompressMsgBodyOverHowmuch(Integer.MAX_VALUE);
        producer.start();
        // The first send loads classes, which would count as latency.
        producer.send(new Message(MixAll.getDLQTopic(name), new byte[1]));
    }

    @Override
    public void execute(String... command) throws Exception {
        if ("start".equals(command[0])) {
            lag.watch(this::readLag);
            return;
        }
        if ("warm-up".equals(command[0])) {
            readLag();
            for (var queue : producer.fetchPublishMessageQueues(name)) {
                producer.send(new Message(name, Payload.WARM_UP.encode()), queue);
                written.incrementAndGet();
            }
            return;
        }
        Payload payload = Payload.of(command);
        Message message = new Message(name, "", payload.key(), payload.encode());
        if (selectsByKey) {
            producer.send(message, new SelectMessageQueueByHash(), Integer.valueOf(payload.key()));
        } else {
            producer.send(message);
        }
        written.incrementAndGet();
    }

    private long readLag() throws Exception {
        long end = written.get();
        var offsets = admin.examineConsumeStats(name, name).getOffsetTable().entrySet().stream();
        return end - offsets.filter(it -> name.equals(it.getKey().getTopic()))
            .mapToLong(it -> it.getValue().getConsumerOffset()).sum();
    }

    @Override
    public void stop() throws Exception {
        lag.stop();
        var dead = admin.examineTopicStats(MixAll.getDLQTopic(name)).getOffsetTable().values();
        Main.log("parked", dead.stream().mapToLong(it -> it.getMaxOffset()).sum() - 1);
    }
}
