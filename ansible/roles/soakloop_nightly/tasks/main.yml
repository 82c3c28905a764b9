---
- name: Check the variables
  ansible.builtin.import_tasks: check.yml

- name: Look up the soak user
  ansible.builtin.getent:
    database: passwd
    key: "{{ soakloop_nightly_user }}"

- name: Install the job
  ansible.builtin.import_tasks: job.yml

- name: Check the folder for metrics
  ansible.builtin.include_tasks: metrics.yml
  when: soakloop_nightly_metrics_file | length > 0

- name: Schedule the job
  ansible.builtin.import_tasks: timer.yml
