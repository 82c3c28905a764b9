---
argument_specs:
  main:
    short_description: Prepare a Debian or Ubuntu host to run soakloop
    options:
      soakloop_host_binary:
        description: The soakloop binary on the controller. Set this or soakloop_host_binary_url.
        type: str
      soakloop_host_binary_url:
        description: Where the host downloads the binary from.
        type: str
      soakloop_host_binary_checksum:
        description: The download's checksum, as sha256:HEX or sha512:HEX. Required with a URL.
        type: str
      soakloop_host_user:
        description: The user that runs soakloop. It is created if it is missing.
        type: str
        default: soak
      soakloop_host_inotify_instances:
        description: The value of fs.inotify.max_user_instances.
        type: int
        default: 1024
      soakloop_host_inotify_watches:
        description: The value of fs.inotify.max_user_watches.
        type: int
        default: 1048576
      soakloop_host_open_files:
        description: The user's limit on open files.
        type: int
        default: 65536
      soakloop_host_podman:
        description: Whether to install podman for rootless use.
        type: bool
        default: false
