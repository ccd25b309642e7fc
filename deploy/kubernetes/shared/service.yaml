apiVersion: v1
kind: Service
metadata:
  name: ratebudget
spec:
  selector: {app.kubernetes.io/name: ratebudget}
  ports:
    - {name: http, port: 8429, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: ratebudget
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: ratebudget}
