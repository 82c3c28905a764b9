---
soakloop_host_binary: ""
soakloop_host_binary_url: ""
soakloop_host_binary_checksum: ""
soakloop_host_user: soak
soakloop_host_inotify_instances: 1024
soakloop_host_inotify_watches: 1048576
soakloop_host_open_files: 65536
soakloop_host_podman: false
