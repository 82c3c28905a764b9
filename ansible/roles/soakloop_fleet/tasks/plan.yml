---
- name: Require the scenario on the controller
  ansible.builtin.assert:
    that:
      - soakloop_fleet_scenario_dir is abs
      - (soakloop_fleet_scenario_dir ~ '/' ~ soakloop_fleet_scenario) is file
    fail_msg: >-
      soakloop_fleet_scenario_dir must be an absolute path on the controller that holds
      {{ soakloop_fleet_scenario }}, the file that soakloop_fleet_scenario names.
    quiet: true

- name: Require a whole number as the seed
  ansible.builtin.assert:
    that: soakloop_fleet_seed | string is match('[0-9]*$')
    fail_msg: soakloop_fleet_seed must be a whole number.
    quiet: true

# Watching a host takes up a fork, so a host without one would neither raise the alarm nor hear it.
- name: Require a fork for each host
  ansible.builtin.assert:
    that: ansible_forks >= ansible_play_hosts_all | length
    fail_msg: soakloop_fleet_stop_on_anomaly needs --forks {{ ansible_play_hosts_all | length }} or more.
    quiet: true
  when: soakloop_fleet_stop_on_anomaly | bool

# A controller that cannot merge should fail now, and not after the soak.
- name: Check that soakloop runs on the controller
  ansible.builtin.command:
    argv: ["{{ soakloop_fleet_controller_binary }}", --version]
    # The merge runs in another folder too, where a relative path would find nothing.
    chdir: /
  changed_when: false

# Hosts that have failed already keep their shards, so that the report shows them as missing.
- name: Choose the fleet's name, seed and shards
  ansible.builtin.set_fact:
    soakloop_fleet_plan:
      id: "{{ item }}"
      seed: "{{ soakloop_fleet_seed | string or 4294967296 | random }}"
      hosts: "{{ ansible_play_hosts_all }}"
      results: "{{ soakloop_fleet_results_dir | expanduser | realpath }}/{{ item }}"
  # A loop's items are worked out once, whereas a variable would read the clock at each use.
  loop: ["fleet-{{ now(utc=true, fmt='%Y-%m-%dT%H%M%SZ') }}"]

- name: Create the folder for the results
  ansible.builtin.file:
    path: "{{ soakloop_fleet_plan.results }}"
    state: directory
    mode: "0755"
