---
argument_specs:
  main:
    short_description: Start one shard of a soakloop scenario on each host
    description: The hosts must have been prepared by the role soakloop_host.
    options:
      soakloop_fleet_scenario_dir:
        description: The folder on the controller with the scenario and all that it uses.
        type: str
        required: true
      soakloop_fleet_scenario:
        description: The scenario's file, from that folder.
        type: str
        default: soak.toml
      soakloop_fleet_args:
        description: Further arguments for soakloop run.
        type: list
        elements: str
        default: []
      soakloop_fleet_env:
        description: Environment variables for the runs.
        type: dict
        default: {}
      soakloop_fleet_seed:
        description: The seed from which each shard derives its own. The default is a random one.
        type: raw
      soakloop_fleet_stop_on_anomaly:
        description: Whether the first anomaly stops the other shards.
        type: bool
        default: false
      soakloop_fleet_poll_seconds:
        description: The pause between two looks at a shard.
        type: int
        default: 15
      soakloop_fleet_reconnect_seconds:
        description: How long a host may be unreachable before its shard counts as missing.
        type: int
        default: 300
      soakloop_fleet_timeout:
        description: How long a shard may take before soakloop gets SIGTERM.
        type: str
        default: 23h
      soakloop_fleet_stop_timeout:
        description: How long down and teardown may take after SIGTERM.
        type: str
        default: 30min
      soakloop_fleet_results_dir:
        description: The folder on the controller that gets a folder for each fleet.
        type: str
        default: soakloop-runs
      soakloop_fleet_controller_binary:
        description: The soakloop that merges. The default is soakloop_host_binary, or else the one on the PATH.
        type: str
      soakloop_fleet_user:
        description: The user that runs the shard. The default is soakloop_host_user.
        type: str
      soakloop_fleet_open_files:
        description: The shard's limit on open files. The default is soakloop_host_open_files.
        type: int
