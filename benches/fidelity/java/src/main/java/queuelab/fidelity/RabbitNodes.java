package queuelab.fidelity;

import java.net.URI;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import org.springframework.amqp.rabbit.connection.AbstractConnectionFactory.AddressShuffleMode;
import org.springframework.amqp.rabbit.connection.CachingConnectionFactory;

/** Reads {@code amqp://USER:PASSWORD@HOST:PORT}, which a cluster follows with its other nodes, after commas. */
final class RabbitNodes {
    private RabbitNodes() {
    }

    /** Its connection goes to the first node that is up, trying them in turn from {@code first}. */
    static CachingConnectionFactory connections(Settings settings, int first) {
        String url = settings.required("address");
        var connections = new CachingConnectionFactory(URI.create(url.split(",")[0]));
        List<String> nodes = Arrays.asList(url.replaceAll("^.*(//|@)|/[^/]*$", "").split(","));
        Collections.rotate(nodes, -first);
        connections.setAddresses(String.join(",", nodes));
        connections.setAddressShuffleMode(AddressShuffleMode.NONE);
        return connections;
    }
}
