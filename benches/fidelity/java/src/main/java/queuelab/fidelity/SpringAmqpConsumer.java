package queuelab.fidelity;

import java.util.List;
import org.springframework.amqp.rabbit.config.RetryInterceptorBuilder;
import org.springframework.amqp.rabbit.listener.SimpleMessageListenerContainer;
import org.springframework.amqp.rabbit.retry.RejectAndDontRequeueRecoverer;

/** One instance of a service with Spring AMQP's usual listener container. */
final class SpringAmqpConsumer implements Application {
    private final Handler handler;
    private final SimpleMessageListenerContainer container;

    SpringAmqpConsumer(Settings settings) {
        handler = new Handler(settings);
        int instance = Integer.parseInt(settings.required("instance").substring(1));
        var connections = RabbitNodes.connections(settings, settings.number("node").orElse(instance));
        connections.createConnection();
        container = new SimpleMessageListenerContainer(connections);
        container.setBeanName(settings.required("instance"));
        container.setQueueNames(settings.required("name"));
        container.setMessageListener(message -> handler.handle(List.of(message.getBody())));
        settings.number("prefetch").ifPresent(container::setPrefetchCount);
        if (settings.is("autoscale.kind", "spring")) {
            container.setMaxConcurrentConsumers(settings.number("autoscale.max").orElseThrow());
        }
        if (settings.is("on_failure", "reject")) {
            container.setDefaultRequeueRejected(false);
        }
        if (settings.is("retry.via", "sleep")) {
            container.setAdviceChain(RetryInterceptorBuilder.stateless()
                .maxRetries(settings.number("retry.attempts").orElseThrow() - 1)
                .backOffOptions(settings.number("retry.base").orElseThrow(), 2, 10_000)
                .recoverer(new RejectAndDontRequeueRecoverer())
                .build());
        }
    }

    @Override
    public void execute(String... command) {
        if ("start".equals(command[0])) {
            container.start();
            Main.log("assigned", "");
        } else {
            handler.setDependency(command[0]);
        }
    }

    @Override
    public void stop() {
        container.stop();
    }
}
