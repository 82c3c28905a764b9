---
- name: Install podman and what rootless containers need
  ansible.builtin.apt:
    name: [dbus-user-session, fuse-overlayfs, podman, slirp4netns, uidmap]
    install_recommends: false

# useradd gives a new user these ranges, but a user that was there before may have none.
- name: Look up the user's subordinate ids
  ansible.builtin.command:
    argv: [grep, --quiet, "^{{ soakloop_host_user }}:", "{{ item }}"]
  loop: [/etc/subuid, /etc/subgid]
  register: soakloop_host_ranges
  changed_when: false
  failed_when: false

- name: Require subordinate ids
  ansible.builtin.assert:
    that: soakloop_host_ranges.results | map(attribute='rc') | list == [0, 0]
    fail_msg: >-
      Rootless podman needs ranges for {{ soakloop_host_user }} in /etc/subuid and /etc/subgid.
      Add them with usermod --add-subuids and --add-subgids.
    quiet: true
  when: not ansible_check_mode

- name: Keep the user's runtime folder and containers alive without a login
  ansible.builtin.command:
    argv: [loginctl, enable-linger, "{{ soakloop_host_user }}"]
    creates: /var/lib/systemd/linger/{{ soakloop_host_user }}
