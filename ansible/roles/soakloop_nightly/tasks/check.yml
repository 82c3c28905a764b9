---
- name: Require the scenario on the controller
  ansible.builtin.assert:
    that:
      - soakloop_nightly_scenario_dir is abs
      - (soakloop_nightly_scenario_dir ~ '/' ~ soakloop_nightly_scenario) is file
    fail_msg: >-
      soakloop_nightly_scenario_dir must be an absolute path on the controller that holds
      {{ soakloop_nightly_scenario }}, the file that soakloop_nightly_scenario names.
    quiet: true

# The job finds its runs in the output of `soakloop status`, which would quote any other path.
- name: Require a plain path for the runs
  ansible.builtin.assert:
    that: soakloop_nightly_runs_dir is match('(/[A-Za-z0-9_][A-Za-z0-9_.-]*){2,}$')
    fail_msg: >-
      soakloop_nightly_runs_dir must be an absolute path at least two folders deep, made of letters,
      digits, _ . and -, with no slash at its end.
    quiet: true

- name: Require usable limits for retention
  ansible.builtin.assert:
    that:
      - soakloop_nightly_keep_runs | int >= 1
      - soakloop_nightly_freeze_days | int >= 1
    fail_msg: soakloop_nightly_keep_runs and soakloop_nightly_freeze_days must be at least 1.
    quiet: true

- name: Require absolute paths for the known run and the metrics
  ansible.builtin.assert:
    that:
      - soakloop_nightly_known_run is match('$|/')
      - soakloop_nightly_metrics_file is match('$|/.*[.]prom$')
    fail_msg: >-
      soakloop_nightly_known_run and soakloop_nightly_metrics_file must be absolute paths, and
      node_exporter reads only files that end in .prom.
    quiet: true

# systemd ignores a line that it cannot read, and the job would then never start or never end.
- name: Check the schedule and the timeouts
  ansible.builtin.command:
    argv: "{{ ['systemd-analyze'] + item }}"
  loop:
    - [calendar, "{{ soakloop_nightly_schedule }}"]
    - [timespan, "{{ soakloop_nightly_timeout }}", "{{ soakloop_nightly_stop_timeout }}"]
  changed_when: false
  check_mode: false
