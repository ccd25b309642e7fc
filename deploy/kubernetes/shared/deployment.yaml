apiVersion: apps/v1
kind: Deployment
metadata:
  name: ratebudget
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: ratebudget}
  template:
    metadata:
      labels: {app.kubernetes.io/name: ratebudget}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would set RATEBUDGET_* variables
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: ratebudget}
      containers:
        - name: ratebudget
          image: ratebudget
          args: [serve]
          env:
            - {name: RATEBUDGET_CONFIG, value: /etc/ratebudget/ratebudget.yaml}
            - {name: RATEBUDGET_LISTEN, value: ":8429"}
            - name: RATEBUDGET_REDIS
              valueFrom: {secretKeyRef: {name: ratebudget, key: redis}}
            - name: RATEBUDGET_TOKEN
              valueFrom: {secretKeyRef: {name: ratebudget, key: token}}
            - name: RATEBUDGET_ADMIN_TOKEN
              valueFrom: {secretKeyRef: {name: ratebudget, key: admin-token}}
          ports:
            - {name: http, containerPort: 8429}
          readinessProbe:
            httpGet: {path: /-/ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /-/healthy, port: http}
            timeoutSeconds: 3
          lifecycle:
            preStop:
              sleep: {seconds: 5} # until the Service has stopped sending calls here
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: ratebudget, mountPath: /etc/ratebudget, readOnly: true}
      volumes:
        - name: ratebudget
          configMap: {name: ratebudget}
