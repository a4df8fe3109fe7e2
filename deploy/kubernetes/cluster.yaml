# An open Dask port runs anyone's code. Admit only the cluster's own pods, its clients, and the
# operator, which asks the scheduler to retire workers.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gmia-dist
spec:
  podSelector:
    matchLabels:
      dask.org/cluster-name: gmia-dist
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              dask.org/cluster-name: gmia-dist
        - podSelector:
            matchLabels:
              app.kubernetes.io/name: gmia-dist-client
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: dask-operator
---
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: gmia-dist
spec:
  scheduler:
    spec:
      automountServiceAccountToken: false
      containers:
        - name: scheduler
          image: registry.example.com/gmia-dist:0.2.0
          args: [dask, scheduler, --port, "8786", --dashboard-address, ":8787"]
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
          resources:
            requests: {cpu: "1", memory: 2Gi}
          securityContext: &restricted
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: gmia-dist
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
  worker:
    replicas: 4
    spec:
      automountServiceAccountToken: false
      containers:
        - name: worker
          image: registry.example.com/gmia-dist:0.2.0
          # The operator sets DASK_WORKER_NAME and DASK_SCHEDULER_ADDRESS.
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "1", --memory-limit, 2GiB]
          envFrom:
            - secretRef: {name: gmia-dist-storage, optional: true}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext: *restricted
