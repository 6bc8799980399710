{{- /*
There is no disruption budget, which could hold up a drain that the manager itself waits for,
and no priority class, which would let the manager preempt a VM.
*/ -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: harvester-upgrade-manager-controller-manager
  namespace: harvester-system
  labels:
    {{- include "upgrade-manager.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "upgrade-manager.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "upgrade-manager.labels" . | nindent 8 }}
    spec:
      serviceAccountName: harvester-upgrade-manager
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: node-role.harvesterhci.io/witness
                    operator: DoesNotExist
          # The node that has just been emptied would otherwise look best, and it is about to reboot.
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions:
                  - key: management.harvesterhci.io/draining
                    operator: DoesNotExist
        # Only preferred, so that both replicas fit on a single node.
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "upgrade-manager.selectorLabels" . | nindent 20 }}
      # A node stays cordoned until the manager answers its hook, and an earlier release also
      # tainted it. An evicted manager must be able to start even when only such nodes are left.
      tolerations:
        - key: node.kubernetes.io/unschedulable
          operator: Exists
          effect: NoSchedule
        - key: kubevirt.io/drain
          operator: Exists
          effect: NoSchedule
      containers:
        - name: manager
          image: {{ include "upgrade-manager.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command:
            - upgrade-manager
          args:
            - --toolkit-image={{ include "upgrade-manager.image" . }}
            - --capi-window={{ .Values.capiWindow }}
            - --patience={{ .Values.patience }}
            - --heal={{ .Values.healing }}
            - --log-level={{ .Values.logLevel }}
            - --health-address=$(POD_IP):8081
            {{- if .Values.metrics.enabled }}
            - --metrics-address=$(POD_IP):8080
            {{- end }}
            {{- if .Values.webhook.enabled }}
            - --webhook-address=$(POD_IP):9443
            - --webhook-cert-dir=/certs
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: ENABLE_WEBHOOKS
              value: {{ .Values.webhook.enabled | quote }}
          ports:
            - name: health
              containerPort: 8081
            {{- if .Values.metrics.enabled }}
            - name: metrics
              containerPort: 8080
            {{- end }}
            {{- if .Values.webhook.enabled }}
            - name: webhook
              containerPort: 9443
            {{- end }}
          livenessProbe:
            httpGet:
              path: /healthz
              port: 8081
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: 8081
            periodSeconds: 2
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop:
                - ALL
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- if .Values.webhook.enabled }}
          volumeMounts:
            - name: certs
              mountPath: /certs
              readOnly: true
      volumes:
        - name: certs
          secret:
            secretName: harvester-upgrade-manager-webhook
          {{- end }}
