---
soakloop_nightly_scenario: soak.toml
soakloop_nightly_args: []
soakloop_nightly_env: {}
soakloop_nightly_schedule: "02:00"
soakloop_nightly_timeout: 23h
soakloop_nightly_stop_timeout: 30min
soakloop_nightly_on_freeze: keep
soakloop_nightly_freeze_days: 3
soakloop_nightly_cleanup: ""
soakloop_nightly_runs_dir: /var/lib/soakloop/runs
soakloop_nightly_keep_runs: 14
soakloop_nightly_known_run: ""
soakloop_nightly_metrics_file: ""
soakloop_nightly_user: "{{ soakloop_host_user | default('soak') }}"
soakloop_nightly_open_files: "{{ soakloop_host_open_files | default(65536) }}"
