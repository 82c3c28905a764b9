---
- name: Set up nightly soak hosts
  hosts: soak_hosts
  become: true
  roles:
    - soakloop_host
    - soakloop_nightly
