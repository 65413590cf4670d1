package queuelab.fidelity;

import io.github.resilience4j.circuitbreaker.CallNotPermittedException;
import io.github.resilience4j.circuitbreaker.CircuitBreaker;
import io.github.resilience4j.circuitbreaker.CircuitBreakerConfig;
import java.time.Duration;
import java.util.List;
import java.util.Optional;

/** The business logic: it takes a fixed time, and fails on poison or while its dependency is down. */
final class Handler {
    private final int processing;
    private final int overhead;
    private final Optional<CircuitBreaker> breaker;
    private volatile boolean isDown;

    Handler(Settings settings) {
        processing = settings.number("processing").orElse(0);
        overhead = settings.number("batch.overhead").orElse(0);
        breaker = settings.text("breaker.when_open").map(mode -> breaker(settings, "pause".equals(mode)));
    }

    private static CircuitBreaker breaker(Settings settings, boolean pauses) {
        // A paused consumer makes no call that would find the wait over.
        var config = CircuitBreakerConfig.custom().automaticTransitionFromOpenToHalfOpenEnabled(pauses);
        settings.number("breaker.window").ifPresent(size -> config.slidingWindowSize(size).minimumNumberOfCalls(size));
        settings.number("breaker.open").ifPresent(time -> config.waitDurationInOpenState(Duration.ofMillis(time)));
        settings.number("breaker.probes").ifPresent(config::permittedNumberOfCallsInHalfOpenState);
        return CircuitBreaker.of("dependency", config.build());
    }

    Optional<CircuitBreaker> breaker() {
        return breaker;
    }

    /** Takes {@code down} or {@code up}. */
    void setDependency(String state) {
        isDown = "down".equals(state);
    }

    void handle(List<byte[]> bodies) {
        List<Payload> batch = bodies.stream().map(Payload::decode).toList();
        if (batch.contains(Payload.WARM_UP)) {
            return;
        }
        batch.forEach(message -> Main.log("start", message.id()));
        try {
            breaker.ifPresentOrElse(it -> it.executeRunnable(() -> work(batch)), () -> work(batch));
        } catch (IllegalStateException | CallNotPermittedException failure) {
            batch.forEach(message -> Main.log("fail", message.id()));
            throw failure;
        }
        batch.forEach(message -> Main.log("succeed", message.id()));
    }

    private void work(List<Payload> batch) {
        try {
            Thread.sleep(overhead + (long) processing * batch.size());
        } catch (InterruptedException interruption) {
            throw new IllegalStateException("interrupted", interruption);
        }
        if (isDown || batch.stream().anyMatch(Payload::poison)) {
            throw new IllegalStateException("cannot handle it");
        }
    }
}
