//! `import`, from Kubernetes manifests.

use serde_json::json;

use crate::support::*;

const DEPLOYMENT: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: { name: billing }
spec:
  replicas: 3
  strategy: { rollingUpdate: { maxSurge: 1, maxUnavailable: 50% } }
  template:
    spec:
      terminationGracePeriodSeconds: 90
      containers:
        - env:
            - { name: SPRING_KAFKA_LISTENER_CONCURRENCY, value: '2' }
            - { name: PASSWORD, value: hunter2 }
---
apiVersion: v1
kind: Secret
metadata: { name: login }
stringData: { password: hunter2 }
";

fn scaled(spec: &str) -> String {
    format!("apiVersion: keda.sh/v1alpha1\nkind: ScaledObject\nspec:\n  scaleTargetRef: {{ name: billing }}\n  {spec}")
}

#[test]
fn pods_multiply_the_consumers_in_each() {
    let keda = scaled(
        "maxReplicaCount: 5\n  cooldownPeriod: 60\n  triggers: [{ type: kafka, metadata: { topic: orders, lagThreshold: '50' } }]",
    );
    let ran = import_files(&[
        ("pods.yaml", DEPLOYMENT),
        ("keda.yaml", &keda),
        ("application.yml", "spring.kafka.listener.concurrency: 9"),
    ]);
    let made = imported(&ran);
    let consumer = &made["consumer"]["orders"];
    assert_eq!(json!([consumer["instances"], consumer["grace"]]), json!([6, "1m 30s"]));
    assert_eq!(consumer["autoscale"], json!({ "min": 0, "max": 10, "target": 25, "polling": "30s", "cooldown": "1m" }));
    // Half of 3 pods rounds down to 1, which has 2 instances.
    let deploy = json!({ "consumer": "orders", "surge": 2, "unavailable": 2 });
    assert_eq!(made["variant"]["deploy"]["set"]["event"]["deploy-orders"]["deploy"], deploy);
    assert!(made["placeholders"]["consumer.orders.startup"].is_string());
    assert!(ran.out.contains("# - the Secret `login`") && !ran.out.contains("hunter2"), "{}", ran.out);
}

#[test]
fn keda_sees_unacked_messages_only_over_http() {
    for (host, metric) in [("amqp://u:hunter2@mq", "ready"), ("https://u:hunter2@mq", "depth")] {
        let keda = scaled(&format!(
            "triggers: [{{ type: rabbitmq, metadata: {{ queueName: b, host: '{host}', mode: QueueLength, value: '5' }} }}]"
        ));
        let ran =
            import_files(&[("keda.yaml", &keda), ("mq.json", r#"{ "queues": [{ "name": "a" }, { "name": "b" }] }"#)]);
        let consumers = imported(&ran)["consumer"].take();
        assert_eq!(
            json!([
                consumers["a"]["autoscale"],
                consumers["b"]["autoscale"]["metric"],
                consumers["b"]["autoscale"]["target"]
            ]),
            json!([null, metric, 5])
        );
        assert!(!ran.out.contains("hunter2"));
    }
}

#[test]
fn an_hpa_of_either_version_follows_the_cpu() {
    let hpa = |more: serde_json::Value| {
        let mut object = json!({ "apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "spec": more });
        object["spec"]["scaleTargetRef"] = json!({ "name": "mail" });
        imported(&import_files(&[("hpa.json", &object.to_string())]))["consumer"]["mail"]["autoscale"].take()
    };
    let expected = json!({ "min": 1, "max": 8, "metric": "cpu", "target": "70%" });
    assert_eq!(hpa(json!({ "maxReplicas": 8, "targetCPUUtilizationPercentage": 70 })), expected);
    let metrics =
        json!([{ "type": "Resource", "resource": { "name": "cpu", "target": { "averageUtilization": 70 } } }]);
    assert_eq!(hpa(json!({ "maxReplicas": 8, "metrics": metrics })), expected);
    let behavior = json!({ "scaleUp": { "policies": [{ "type": "Pods", "value": 2, "periodSeconds": 60 }] } });
    assert_eq!(
        hpa(json!({ "maxReplicas": 8, "behavior": behavior }))["scale_up"],
        json!({ "percent": 0, "pods": 2, "period": "1m" })
    );
}

#[test]
fn a_template_is_refused() {
    import_files(&[("pods.yaml", &DEPLOYMENT.replace("replicas: 3", "replicas: {{ .Values.count }}"))])
        .assert_refused(&["helm template"]);
}

#[test]
fn arguments_beat_java_options_and_a_sidecar_sets_nothing() {
    let pods = "apiVersion: apps/v1\nkind: Deployment\nmetadata: { name: billing }\nspec:\n  template:\n    spec:\n      containers:
        - name: billing
          args: [--spring.kafka.consumer.max-poll-records=7]
          env:
            - { name: EACH, value: '2' }
            - { name: JAVA_TOOL_OPTIONS, value: -Dspring.kafka.consumer.max-poll-records=8 -Dspring.kafka.listener.ack-mode=record }
        - { name: logs, env: [{ name: EACH, value: '900' }] }\n";
    let settings = ("application.yml", "spring.kafka.listener.concurrency: ${EACH:1}");
    let consumer = imported(&import_files(&[("pods.yaml", pods), settings]))["consumer"]["events"].take();
    assert_eq!(
        json!([consumer["instances"], consumer["max_poll_records"], consumer["commit"]]),
        json!([2, 7, "record"])
    );
    let beside =
        import_files(&[("pods.yaml", pods), ("other.yaml", &DEPLOYMENT.replace("billing", "redis")), settings]);
    assert!(beside.out.contains("# - the variables and arguments of `billing`"), "{}", beside.out);
}

#[test]
fn each_group_and_each_listed_topic_gets_its_autoscaler() {
    let keda = |group: &str, topics: &str, most: u32| {
        let trigger = format!("{{ type: apache-kafka, metadata: {{ topic: '{topics}', consumerGroup: {group} }} }}");
        scaled(&format!("maxReplicaCount: {most}\n  triggers: [{trigger}]")).replace("billing", group)
    };
    let made = imported(&import_files(&[
        ("a.yaml", &keda("bill", "orders", 4)),
        ("b.yaml", &keda("ship", "orders, audit", 9)),
    ]));
    let read = |name: &str| json!([made["consumer"][name]["from"], made["consumer"][name]["autoscale"]["max"]]);
    assert_eq!(
        ["bill", "ship-orders", "audit"].map(read),
        [json!(["orders", 4]), json!(["orders", 9]), json!(["audit", 9])]
    );
}
