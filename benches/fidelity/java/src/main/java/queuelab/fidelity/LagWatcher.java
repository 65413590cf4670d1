package queuelab.fidelity;

import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.concurrent.TimeUnit;

/** Logs a group's lag five times a second. */
final class LagWatcher {
    private final ScheduledExecutorService timer = Executors.newSingleThreadScheduledExecutor();

    void watch(Callable<Long> lag) {
        timer.scheduleAtFixedRate(() -> {
            try {
                Main.log("lag", lag.call());
            } catch (Exception failure) {
                System.err.println("no lag: " + failure);
            }
        }, 0, 200, TimeUnit.MILLISECONDS);
    }

    void stop() {
        timer.shutdownNow();
    }
}
