package queuelab.fidelity;

import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.QueueBuilder;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory.ConfirmType;
import org.springframework.amqp.rabbit.core.RabbitAdmin;
import org.springframework.amqp.rabbit.core.RabbitTemplate;

/** Spring AMQP's template. It also makes a queue with a dead-letter queue. */
final class RabbitSender implements Application {
    private final String name;
    private final RabbitTemplate template;
    private final RabbitAdmin admin;

    RabbitSender(Settings settings) {
        name = settings.required("name");
        var connections = RabbitNodes.connections(settings, settings.number("node").orElse(0));
        connections.setPublisherConfirmType(settings.is("confirm", "true") ? ConfirmType.SIMPLE : ConfirmType.NONE);
        template = new RabbitTemplate(connections);
        // A queue lives on the node that declares it, or is first led by it.
        admin = new RabbitAdmin(RabbitNodes.connections(settings, settings.number("home").orElse(0)));
        admin.declareQueue(QueueBuilder.durable(name + "-dlq").build());
        var queue = QueueBuilder.durable(name).deadLetterExchange("").deadLetterRoutingKey(name + "-dlq");
        admin.declareQueue((settings.is("quorum", "true") ? queue.quorum() : queue).build());
        // The first send loads classes, which would count as latency.
        template.send(name + "-dlq", new Message(new byte[1]));
    }

    @Override
    public void execute(String... command) {
        if ("send".equals(command[0])) {
            template.send(name, new Message(Payload.of(command).encode()));
        } else if ("warm-up".equals(command[0])) {
            template.send(name, new Message(Payload.WARM_UP.encode()));
            template.send(name, new Message(Payload.WARM_UP.encode()));
        }
    }

    @Override
    public void stop() {
        Main.log("parked", admin.getQueueInfo(name + "-dlq").getMessageCount() - 1);
        admin.deleteQueue(name);
        admin.deleteQueue(name + "-dlq");
    }
}
