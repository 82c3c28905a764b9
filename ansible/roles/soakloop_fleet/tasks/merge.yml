---
- name: Name each shard's folder
  ansible.builtin.set_fact:
    soakloop_fleet_shards: >-
      {{ soakloop_fleet_shards | default([]) + [hostvars[item].soakloop_fleet_fetched
         | default('missing-shard-' ~ (soakloop_fleet_position + 1) ~ '-' ~ item)] }}
  loop: "{{ soakloop_fleet_plan.hosts }}"
  loop_control:
    index_var: soakloop_fleet_position

- name: Merge the runs
  ansible.builtin.command:
    argv: "{{ ['bash', role_path ~ '/files/merge.sh', soakloop_fleet_controller_binary] + soakloop_fleet_shards }}"
    chdir: "{{ soakloop_fleet_plan.results }}"
  register: soakloop_fleet_merge
  changed_when: true
  # The summary must be shown even then, and the verdict below fails the play.
  failed_when: false

- name: Sum up the fleet
  ansible.builtin.template:
    src: fleet.txt.j2
    dest: "{{ soakloop_fleet_plan.results }}/fleet.txt"
    mode: "0644"

- name: Show the summary
  ansible.builtin.debug:
    msg: "{{ lookup('ansible.builtin.file', soakloop_fleet_plan.results ~ '/fleet.txt').splitlines() }}"

- name: Require a clean verdict
  ansible.builtin.assert:
    that:
      - soakloop_fleet_merge.rc == 0
      - (lookup('ansible.builtin.file', soakloop_fleet_plan.results ~ '/result.json') | from_json).verdict == 'clean'
    fail_msg: The fleet is not clean. See {{ soakloop_fleet_plan.results }}/fleet.txt.
    quiet: true
