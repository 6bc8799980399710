{{- if .Values.webhook.enabled }}
{{- $name := "harvester-upgrade-manager-webhook" }}
{{- $manager := "system:serviceaccount:harvester-system:harvester-upgrade-manager" }}
{{- /* A new certificate at each helm upgrade would lock out the pods that still serve the old one. */}}
{{- $tls := (lookup "v1" "Secret" "harvester-system" $name).data | default dict }}
{{- if not (and (get $tls "ca.crt") (get $tls "tls.crt") (get $tls "tls.key")) }}
{{- $host := printf "%s.harvester-system.svc" $name }}
{{- $ca := genCA (printf "%s-ca" $name) 3650 }}
{{- $cert := genSignedCert $host nil (list $host) 3650 $ca }}
{{- $tls = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $cert.Cert) "tls.key" (b64enc $cert.Key) }}
{{- end }}
{{- $client := dict "name" $name "caBundle" (get $tls "ca.crt") }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: harvester-system
  labels:
    {{- include "upgrade-manager.labels" . | nindent 4 }}
type: kubernetes.io/tls
data:
  {{- toYaml (pick $tls "ca.crt" "tls.crt" "tls.key") | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: harvester-system
  labels:
    {{- include "upgrade-manager.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "upgrade-manager.selectorLabels" . | nindent 4 }}
  ports:
    - name: webhook
      port: 9443
      targetPort: 9443
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: harvester-upgrade-manager
  labels:
    {{- include "upgrade-manager.labels" . | nindent 4 }}
webhooks:
  # The upgrade evicts and reboots the manager, so the entry that fails closed takes only what must
  # be judged: a new plan, a newly paused node, and the deletion of an unfinished plan.
  - name: upgradeplans.management.harvesterhci.io
    failurePolicy: Fail
    timeoutSeconds: 30
    {{- include "upgrade-manager.webhookClient" (set $client "path" "/upgradeplans") | nindent 4 }}
    rules:
      - apiGroups: [management.harvesterhci.io]
        apiVersions: [v1beta1]
        resources: [upgradeplans]
        operations: [CREATE, UPDATE, DELETE]
    matchConditions:
      - name: update-pauses-a-node
        expression: >-
          request.operation != 'UPDATE' ||
          (request.userInfo.username != '{{ $manager }}' &&
          object.spec.?nodeUpgradeOption.?pauseNodes.orValue([]).exists(node,
          !(node in oldObject.spec.?nodeUpgradeOption.?pauseNodes.orValue([]))))
      - name: deleted-plan-is-unfinished
        expression: >-
          request.operation != 'DELETE' ||
          !(oldObject.?status.?currentPhase.orValue('') in ['Succeeded', 'Failed'])

  # The rest fails open, so that a stopped manager cannot lock the cluster.
  - name: guards.management.harvesterhci.io
    failurePolicy: Ignore
    timeoutSeconds: 5
    {{- include "upgrade-manager.webhookClient" (set $client "path" "/guards") | nindent 4 }}
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: harvester-system
    rules:
      - apiGroups: [management.harvesterhci.io]
        apiVersions: [v1beta1]
        resources: [upgradeplans]
        operations: [UPDATE]
      - apiGroups: [harvesterhci.io]
        apiVersions: [v1beta1]
        resources: [upgrades]
        operations: [CREATE, DELETE]
      - apiGroups: [harvesterhci.io]
        apiVersions: [v1beta1]
        resources: [addons]
        operations: [UPDATE, DELETE]
      - apiGroups: [harvesterhci.io]
        apiVersions: [v1beta1]
        resources: [virtualmachineimages]
        operations: [DELETE]
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments]
        operations: [DELETE]
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [services, persistentvolumeclaims]
        operations: [DELETE]
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [nodes]
        operations: [CREATE]
    matchConditions:
      - name: not-the-manager-or-a-collector
        expression: >-
          !(request.userInfo.username in ['{{ $manager }}',
          'system:serviceaccount:kube-system:generic-garbage-collector',
          'system:serviceaccount:kube-system:namespace-controller',
          'system:kube-controller-manager'])
      - name: plan-has-other-options
        expression: >-
          request.resource.resource != 'upgradeplans' ||
          object.spec.?nodeUpgradeOption.?window != oldObject.spec.?nodeUpgradeOption.?window ||
          object.metadata.?annotations.orValue({}) != oldObject.metadata.?annotations.orValue({})
      - name: addon-is-the-manager
        expression: >-
          request.resource.resource != 'addons' || oldObject.metadata.name == 'harvester-upgrade-manager'
      - name: workload-is-the-repository
        expression: >-
          !(request.resource.resource in ['deployments', 'services']) ||
          oldObject.metadata.?labels[?'management.harvesterhci.io/upgrade-component'].orValue('') == 'repo'
{{- end }}

{{- define "upgrade-manager.webhookClient" -}}
admissionReviewVersions: [v1]
sideEffects: None
clientConfig:
  caBundle: {{ .caBundle }}
  service:
    namespace: harvester-system
    name: {{ .name }}
    port: 9443
    path: {{ .path }}
{{- end }}
