---
- name: Require one source for the binary
  ansible.builtin.assert:
    that: (soakloop_host_binary | length > 0) != (soakloop_host_binary_url | length > 0)
    fail_msg: Set exactly one of soakloop_host_binary and soakloop_host_binary_url.
    quiet: true

- name: Require a checksum with a URL
  ansible.builtin.assert:
    that: soakloop_host_binary_checksum is match('(?i)(sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128})$')
    fail_msg: soakloop_host_binary_url needs soakloop_host_binary_checksum, as sha256:HEX or sha512:HEX.
    quiet: true
  when: soakloop_host_binary_url | length > 0

- name: Require Debian or Ubuntu with systemd
  ansible.builtin.assert:
    that:
      - ansible_facts['os_family'] == 'Debian'
      - ansible_facts['service_mgr'] == 'systemd'
    fail_msg: A soak host must run Debian or Ubuntu, booted with systemd.
    quiet: true
