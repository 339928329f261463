# What tests/kubernetes.py deploys, once it has filled in the words with a dollar sign.
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {colour: green}
---
apiVersion: v1
kind: Secret
metadata: {name: keys}
stringData: {door: sesame}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop}
spec:
  replicas: 2
  selector:
    matchLabels: {app: shop}
  template:
    metadata:
      labels: {app: shop}
    spec:
      runtimeClassName: $runtime
      volumes:
        - {name: settings, configMap: {name: settings}}
        - {name: keys, secret: {secretName: keys}}
        - {name: pages, emptyDir: {}}
        - {name: host, hostPath: {path: $folder, type: Directory}}
      initContainers:
        - name: stock
          image: $image
          command: [sh, -c, 'echo "page of $(hostname)" > /pages/index.html']
          volumeMounts:
            - {name: pages, mountPath: /pages}
      containers:
        - name: web
          image: $image
          command:
            - sh
            - -c
            - |
              trap 'sleep 1; echo terminated >> /host/$(hostname); exit' TERM
              httpd -f -p 8080 -h /pages &
              httpd -f -p 127.0.0.1:8081 -h /pages &
              echo serving; echo warning >&2
              wait
          readinessProbe:
            httpGet: {path: /, port: 8080}
            periodSeconds: 1
            timeoutSeconds: 10
          lifecycle:
            preStop:
              exec: {command: [sh, -c, 'echo warned >> /host/$(hostname)']}
          resources:
            requests: {cpu: 50m, memory: 16Mi}
            limits: {cpu: 500m, memory: 64Mi}
          volumeMounts:
            - {name: pages, mountPath: /pages}
            - {name: host, mountPath: /host}
        - name: side
          image: $image
          command:
            - sh
            - -c
            - |
              trap 'echo farewell > /dev/termination-log; exit 7' TERM
              echo "beside, in $COLOUR"
              sleep 3600 & wait
          env:
            - name: COLOUR
              valueFrom:
                configMapKeyRef: {name: settings, key: colour}
          readinessProbe:
            exec: {command: [test, '!', -e, /tmp/busy]}
            periodSeconds: 2
            timeoutSeconds: 10
          volumeMounts:
            - {name: pages, mountPath: /shared}
            - {name: settings, mountPath: /settings}
            - {name: settings, mountPath: /etc/colour, subPath: colour}
            - {name: keys, mountPath: /keys}
