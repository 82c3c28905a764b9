---
- name: Pack the run directory
  ansible.builtin.command:
    argv: ["{{ soakloop_fleet_home }}/shard.sh", pack]
  register: soakloop_fleet_packed
  changed_when: true

- name: Require the archive
  ansible.builtin.assert:
    that: soakloop_fleet_packed is reachable
    fail_msg: The host is unreachable.
    quiet: true

# With become, fetch would hold the whole archive in memory.
- name: Fetch the archive
  ansible.builtin.fetch:
    src: "{{ soakloop_fleet_home }}/run.tar.gz"
    dest: "{{ soakloop_fleet_fetched_dir }}/"
    flat: true
  become: false

- name: Unpack the archive on the controller
  ansible.builtin.shell:  # noqa: command-instead-of-module
    # The unarchive module refuses the tar of macOS.
    cmd: tar -xzof run.tar.gz && rm run.tar.gz
    chdir: "{{ soakloop_fleet_fetched_dir }}"
  delegate_to: localhost
  become: false
  changed_when: true

- name: Note where the run is and whose it is
  ansible.builtin.set_fact:
    soakloop_fleet_fetched: "{{ soakloop_fleet_fetched_dir | basename }}"
    soakloop_fleet_owner: "{{ soakloop_fleet_user }}"

- name: Delete the archive on the host
  ansible.builtin.file:
    path: "{{ soakloop_fleet_home }}/run.tar.gz"
    state: absent
