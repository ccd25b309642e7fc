apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../config, worker.yaml]
images:
  - name: ratebudget
    newName: registry.example.com/ratebudget # where you pushed it
