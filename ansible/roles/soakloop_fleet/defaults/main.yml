---
soakloop_fleet_scenario: soak.toml
soakloop_fleet_args: []
soakloop_fleet_env: {}
soakloop_fleet_seed: ""
soakloop_fleet_stop_on_anomaly: false
soakloop_fleet_poll_seconds: 15
soakloop_fleet_reconnect_seconds: 300
soakloop_fleet_timeout: 23h
soakloop_fleet_stop_timeout: 30min
soakloop_fleet_results_dir: soakloop-runs
soakloop_fleet_controller_binary: "{{ soakloop_host_binary | default('soakloop', true) }}"
soakloop_fleet_user: "{{ soakloop_host_user | default('soak') }}"
soakloop_fleet_open_files: "{{ soakloop_host_open_files | default(65536) }}"
