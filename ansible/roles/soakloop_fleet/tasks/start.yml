---
- name: List the user's runs
  ansible.builtin.command:
    argv: [runuser, --user, "{{ soakloop_fleet_user }}", --, /usr/local/bin/soakloop, status]
  register: soakloop_fleet_status
  changed_when: false

# What another run has installed would join this shard's baseline, or make `up` fail.
- name: Require a host that no run holds
  ansible.builtin.assert:
    that: soakloop_fleet_status.stdout_lines | select('match', '[^ ]+ +(running|frozen|thawed)') | list == []
    fail_msg: >-
      Another run holds this host. End it with `sudo -iu {{ soakloop_fleet_user }} soakloop stop RUN`
      and remove what it installed: {{ soakloop_fleet_status.stdout }}
    quiet: true

- name: Create the shard's folders
  ansible.builtin.file:
    path: "{{ item.path }}"
    state: directory
    owner: "{{ item.owner }}"
    mode: "0755"
  loop:
    - {path: "{{ soakloop_fleet_home }}", owner: root}
    - {path: "{{ soakloop_fleet_home }}/scenario", owner: "{{ soakloop_fleet_user }}"}
    - {path: "{{ soakloop_fleet_home }}/run", owner: "{{ soakloop_fleet_user }}"}

- name: Copy the scenario's folder
  ansible.builtin.copy:
    src: "{{ soakloop_fleet_scenario_dir }}/"
    dest: "{{ soakloop_fleet_home }}/scenario/"
    owner: "{{ soakloop_fleet_user }}"
    mode: preserve

- name: Install the shard's script
  ansible.builtin.copy:
    src: shard.sh
    dest: "{{ soakloop_fleet_home }}/shard.sh"
    owner: root
    group: root
    mode: "0755"

# The environment may hold credentials, so the file is private and stays out of diffs.
- name: Write the shard's settings
  ansible.builtin.template:
    src: shard.conf.j2
    dest: "{{ soakloop_fleet_home }}/shard.conf"
    owner: "{{ soakloop_fleet_user }}"
    mode: "0400"
  diff: false

- name: Check the scenario as the shard will see it
  ansible.builtin.command:
    argv: [runuser, --user, "{{ soakloop_fleet_user }}", --, "{{ soakloop_fleet_home }}/shard.sh", check]
  changed_when: false

# A unit outlives a broken connection. A freeze must outlive the unit, so only soakloop is signalled.
- name: Start the shard as a transient unit
  ansible.builtin.command:
    argv:
      - systemd-run
      - --unit=soakloop-{{ soakloop_fleet_plan.id }}
      - --uid={{ soakloop_fleet_user }}
      - --collect
      - --property=KillMode=process
      - --property=OOMPolicy=continue
      - --property=TasksMax=infinity
      - --property=LimitNOFILE={{ soakloop_fleet_open_files }}
      - --property=RuntimeMaxSec={{ soakloop_fleet_timeout }}
      - --property=TimeoutStopSec={{ soakloop_fleet_stop_timeout }}
      - "{{ soakloop_fleet_home }}/shard.sh"
      - run
  changed_when: true
