package queuelab;

import org.apache.rocketmq.store.ha.DefaultHAService;

/** RocketMQ's own replication service listens on every interface. One node needs none. */
public final class NoReplication extends DefaultHAService {
    @Override
    public void start() {
        // This is where the port would open.
    }

    @Override
    public void shutdown() {
        // Nothing was started.
    }
}
