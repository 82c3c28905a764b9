---
- name: Plan the fleet
  ansible.builtin.import_tasks: plan.yml
  delegate_to: localhost
  become: false
  run_once: true  # noqa: run-once[task]

- name: Start the shard
  ansible.builtin.import_tasks: start.yml
