---
- name: Copy the binary from the controller
  ansible.builtin.copy:
    src: "{{ soakloop_host_binary }}"
    dest: /usr/local/bin/soakloop
    owner: root
    group: root
    mode: "0755"
  when: soakloop_host_binary | length > 0

- name: Download the binary
  ansible.builtin.get_url:
    url: "{{ soakloop_host_binary_url }}"
    checksum: "{{ soakloop_host_binary_checksum }}"
    dest: /usr/local/bin/soakloop
    owner: root
    group: root
    mode: "0755"
  when: soakloop_host_binary_url | length > 0

# A binary for another processor or a newer C library should fail now, and not in the night.
- name: Check that the binary runs on this host
  ansible.builtin.command: /usr/local/bin/soakloop --version
  changed_when: false
