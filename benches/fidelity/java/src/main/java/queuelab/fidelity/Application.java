package queuelab.fidelity;

/** A producer or a consumer. */
interface Application {
    /** Carries out a command. Its first word is the verb. */
    void execute(String... command) throws Exception;

    /** Shuts down as it would on SIGTERM. */
    void stop() throws Exception;
}
