image: busybox:1.37
replicas: 2
greeting: Hello from soakloop
# The embedded cluster's nodes read soakloop.dev/start-delay, stop-delay and fail from here.
podAnnotations: {}
