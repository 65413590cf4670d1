# A sweep in four parts, as an Indexed Job, and a second Job that merges them. It needs:
#
# - An image named queuelab, with queuelab on its PATH. Build it yourself, and change both image lines if you rename it.
# - A PersistentVolumeClaim named sweep, which all pods can write to (ReadWriteMany). It holds the scenario and the parts.
# - The scenario at the top of that volume: queuelab example prefetch > prefetch.toml
#
#   kubectl apply -f sweep-job.yaml
#   kubectl wait --for=condition=complete --timeout=1h job/sweep &&
#     kubectl patch job sweep-merge -p '{"spec":{"suspend":false}}'
#
# The report goes to whole/ on the volume. The merge fails if an expectation fails, as one does here, but still writes it.
# To change the number of parts, change completions, --shard and the folders that the merge lists.
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: sweep
          image: queuelab
          imagePullPolicy: IfNotPresent
          workingDir: /data
          command: [queuelab, sweep, prefetch.toml]
          args:
            - --variant=balanced
            - --vary=consumer.workers.prefetch=1..8
            - --jobs=1
            - --shard=$(JOB_COMPLETION_INDEX)/4
            - --out=parts/$(JOB_COMPLETION_INDEX)
          resources:
            requests: {cpu: 1}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: sweep}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep-merge
spec:
  suspend: true # One Job cannot wait for another, so you start this one.
  backoffLimit: 0 # A failed expectation would fail again.
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: merge
          image: queuelab
          imagePullPolicy: IfNotPresent
          workingDir: /data
          command: [queuelab, merge, parts/0, parts/1, parts/2, parts/3, --out=whole]
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: sweep}}
