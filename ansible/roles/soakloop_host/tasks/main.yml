---
- name: Check the variables and the host
  ansible.builtin.import_tasks: check.yml

- name: Install the packages for sysctl and for HTTPS downloads
  ansible.builtin.apt:
    name: [ca-certificates, procps]
    install_recommends: false
    cache_valid_time: 86400

- name: Create the soak user
  ansible.builtin.user:
    name: "{{ soakloop_host_user }}"
    shell: /bin/bash

- name: Install soakloop
  ansible.builtin.import_tasks: binary.yml

- name: Set the limits
  ansible.builtin.import_tasks: limits.yml

- name: Install podman
  ansible.builtin.include_tasks: podman.yml
  when: soakloop_host_podman | bool
