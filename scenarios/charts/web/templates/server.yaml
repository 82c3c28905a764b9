apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-pages
data:
  index.html: {{ .Values.greeting | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-server
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "web.labels" (list . "server") | nindent 6 }}
  template:
    metadata:
      labels: {{- include "web.labels" (list . "server") | nindent 8 }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      terminationGracePeriodSeconds: 5
      containers:
        - name: server
          image: {{ .Values.image }}
          command: [httpd, -f, -p, "8080", -h, /pages]
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /, port: http}
          volumeMounts:
            - {name: pages, mountPath: /pages}
      volumes:
        - name: pages
          configMap:
            name: {{ .Release.Name }}-pages
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-server
spec:
  selector: {{- include "web.labels" (list . "server") | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: http}
