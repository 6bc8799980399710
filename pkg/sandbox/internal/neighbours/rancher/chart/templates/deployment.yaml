apiVersion: apps/v1
kind: Deployment
metadata:
  name: rancher
  labels:
    app: rancher
spec:
  # A negative count means up to that many.
  replicas: {{ max (int .Values.replicas) (sub 0 (int .Values.replicas)) }}
  selector:
    matchLabels:
      app: rancher
  template:
    metadata:
      labels:
        app: rancher
    spec:
      automountServiceAccountToken: false
      containers:
        - name: rancher
          # The old keys win, so one that is left behind keeps the old version running.
          image: {{ .Values.rancherImage | default .Values.image.repository }}:{{ .Values.rancherImageTag | default .Values.image.tag | default .Chart.AppVersion }}
          imagePullPolicy: {{ .Values.rancherImagePullPolicy | default .Values.image.pullPolicy }}
          env:
            - name: CATTLE_FEATURES
              value: {{ .Values.features | quote }}
