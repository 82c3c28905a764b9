---
soak_hosts:
  hosts:
    soak-1.example.com:
  vars:
    soakloop_host_binary: "{{ playbook_dir }}/../target/release/soakloop"
    soakloop_nightly_scenario_dir: "{{ playbook_dir }}/../scenarios"
    soakloop_nightly_scenario: quickstart.toml
    soakloop_nightly_args: [--iterations, "200", --duration, 6h]
