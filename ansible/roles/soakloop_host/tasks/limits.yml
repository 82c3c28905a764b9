---
- name: Set the inotify limits for every boot
  ansible.builtin.template:
    src: sysctl.conf.j2
    dest: /etc/sysctl.d/90-soakloop.conf
    owner: root
    group: root
    mode: "0644"

# Comparing with the kernel, unlike a handler, also repairs a value that was changed by hand.
- name: Read the inotify limits in force
  ansible.builtin.command: sysctl --values fs.inotify.max_user_instances fs.inotify.max_user_watches
  register: soakloop_host_inotify
  changed_when: false

- name: Put the inotify limits in force
  ansible.builtin.command: sysctl --load=/etc/sysctl.d/90-soakloop.conf
  changed_when: true
  when:
    - not ansible_check_mode
    - >-
      soakloop_host_inotify.stdout_lines
      != [soakloop_host_inotify_instances | string, soakloop_host_inotify_watches | string]

- name: Set the limit on open files for logins
  ansible.builtin.template:
    src: limits.conf.j2
    dest: /etc/security/limits.d/90-soakloop.conf
    owner: root
    group: root
    mode: "0644"
