apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# The map's name ends in a hash of the file, so an edit restarts the pods.
configMapGenerator:
  - name: ratebudget
    files: [ratebudget.yaml]
