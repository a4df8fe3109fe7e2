apiVersion: batch/v1
kind: Job
metadata:
  name: gmia-dist-run
spec:
  backoffLimit: 6 # each try resumes the last, and together they outlast a dead client's lock
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gmia-dist-client
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: client
          image: registry.example.com/gmia-dist:0.2.0
          args:
            - gmia-dist
            - run
            - s3://BUCKET/corpus
            - s3://BUCKET/corpus.zarr
            - --scheduler=tcp://gmia-dist-scheduler:8786
          envFrom:
            - secretRef: {name: gmia-dist-storage, optional: true}
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
