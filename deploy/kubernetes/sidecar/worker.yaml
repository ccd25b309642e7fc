# A worker with a ratebudget of its own on loopback. Copy the init container and
# the volume into your workload.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 3
  selector:
    matchLabels: {app.kubernetes.io/name: worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: worker}
    spec:
      terminationGracePeriodSeconds: 45
      initContainers:
        - name: ratebudget
          image: ratebudget
          restartPolicy: Always # starts before the worker and stops after it
          args: [serve]
          env:
            - {name: RATEBUDGET_CONFIG, value: /etc/ratebudget/ratebudget.yaml}
            - {name: RATEBUDGET_LISTEN, value: "127.0.0.1:8429"}
            - name: RATEBUDGET_REDIS
              valueFrom: {secretKeyRef: {name: ratebudget, key: redis}}
          # The kubelet cannot reach the pod's loopback, so the probes run inside.
          startupProbe:
            exec: {command: [probe, "http://127.0.0.1:8429/-/ready"]}
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 60
          livenessProbe:
            exec: {command: [probe, "http://127.0.0.1:8429/-/healthy"]}
            timeoutSeconds: 3
          resources:
            requests: {cpu: 20m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: ratebudget, mountPath: /etc/ratebudget, readOnly: true}
      containers:
        - name: worker
          image: registry.example.com/worker
          env:
            - {name: OPENAI_BASE_URL, value: "http://127.0.0.1:8429/openai@worker/v1"}
            - {name: ANTHROPIC_BASE_URL, value: "http://127.0.0.1:8429/anthropic@worker"}
      volumes:
        - name: ratebudget
          configMap: {name: ratebudget}
