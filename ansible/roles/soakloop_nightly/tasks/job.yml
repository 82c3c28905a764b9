---
- name: Create the folders for the script and its settings
  ansible.builtin.file:
    path: "{{ item }}"
    state: directory
    owner: root
    group: root
    mode: "0755"
  loop: [/etc/soakloop, /usr/local/lib/soakloop, /var/lib/soakloop]

- name: Create the folders for the scenario and the runs
  ansible.builtin.file:
    path: "{{ item }}"
    state: directory
    owner: "{{ soakloop_nightly_user }}"
    mode: "0755"
  loop: [/var/lib/soakloop/scenario, "{{ soakloop_nightly_runs_dir }}"]

- name: Copy the scenario's folder
  ansible.builtin.copy:
    src: "{{ soakloop_nightly_scenario_dir }}/"
    dest: /var/lib/soakloop/scenario/
    owner: "{{ soakloop_nightly_user }}"
    mode: preserve

- name: Install the nightly script
  ansible.builtin.copy:
    src: nightly.sh
    dest: /usr/local/lib/soakloop/nightly.sh
    owner: root
    group: root
    mode: "0755"

# The environment may hold credentials, so the file is private and stays out of diffs.
- name: Write the job's settings
  ansible.builtin.template:
    src: nightly.conf.j2
    dest: /etc/soakloop/nightly.conf
    owner: "{{ soakloop_nightly_user }}"
    mode: "0400"
  diff: false

- name: Check the scenario as the job will see it
  ansible.builtin.command:
    argv: [runuser, --user, "{{ soakloop_nightly_user }}", --, /usr/local/lib/soakloop/nightly.sh, check]
  changed_when: false
