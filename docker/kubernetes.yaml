# pgtether as the sidecar of an agent. Needs Kubernetes 1.29 or later. See docs/docker.md.
#
# The containers of a pod share one network, so the agent has a route to the database. What keeps
# it out is that only the proxy's container is given the database's password.

apiVersion: v1
kind: Pod
metadata:
  name: agent
spec:
  restartPolicy: Never
  # With a token, the agent could ask the API server for the Secret.
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}

  initContainers:
    - name: pgtether
      # Build docker/Dockerfile, and push it where the cluster can pull it.
      image: pgtether:0.1.0
      # This makes it a sidecar, which starts before the agent and stops after it.
      restartPolicy: Always
      env:
        - {name: PGTETHER_LISTEN, value: "127.0.0.1:6433"}
        - {name: PGTETHER_ACCESS, value: read-only}
        - name: PGTETHER_UPSTREAM
          valueFrom:
            secretKeyRef: {name: pgtether, key: upstream}
        - name: PGTETHER_SECRET
          valueFrom:
            secretKeyRef: {name: pgtether, key: agent-secret}
      startupProbe:
        exec: {command: [pgtether-healthcheck]}
        periodSeconds: 1
        timeoutSeconds: 3
        failureThreshold: 30
      livenessProbe:
        exec: {command: [pgtether-healthcheck]}
        timeoutSeconds: 3
      volumeMounts:
        - {name: state, mountPath: /var/lib/pgtether}
      securityContext:
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}

  containers:
    # psql stands in for your agent.
    - name: agent
      image: postgres:18
      command: [psql, $(DATABASE_URL), --command, "select generate_series(1, 20000)"]
      env:
        - name: AGENT_SECRET
          valueFrom:
            secretKeyRef: {name: pgtether, key: agent-secret}
        - {name: DATABASE_URL, value: "postgresql://agent:$(AGENT_SECRET)@127.0.0.1:6433/app"}
      securityContext:
        runAsUser: 65534
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}

  volumes:
    - {name: state, emptyDir: {}}
