---
soak_hosts:
  hosts:
    soak-1.example.com:
  vars:
    # Without this, ssh can wait for many minutes on a host that has gone silent.
    ansible_ssh_extra_args: -o ServerAliveInterval=15
    soakloop_host_binary: "{{ playbook_dir }}/../target/release/soakloop"
    soakloop_nightly_scenario_dir: "{{ playbook_dir }}/../scenarios"
    soakloop_nightly_scenario: quickstart.toml
    soakloop_nightly_args: [--iterations, "200", --duration, 6h]
    soakloop_fleet_scenario_dir: "{{ playbook_dir }}/../scenarios"
    soakloop_fleet_scenario: quickstart.toml
    soakloop_fleet_args: [--iterations, "50"]
