---
argument_specs:
  main:
    short_description: Run a soakloop scenario every night
    description: The host must have been prepared by the role soakloop_host.
    options:
      soakloop_nightly_scenario_dir:
        description: The folder on the controller with the scenario and all that it uses.
        type: str
        required: true
      soakloop_nightly_scenario:
        description: The scenario's file, from that folder.
        type: str
        default: soak.toml
      soakloop_nightly_args:
        description: Further arguments for soakloop run.
        type: list
        elements: str
        default: []
      soakloop_nightly_env:
        description: Environment variables for the job.
        type: dict
        default: {}
      soakloop_nightly_schedule:
        description: When the job starts, as systemd's OnCalendar takes it.
        type: str
        default: "02:00"
      soakloop_nightly_timeout:
        description: How long a night may take before soakloop gets SIGTERM.
        type: str
        default: 23h
      soakloop_nightly_stop_timeout:
        description: How long down and teardown may take after SIGTERM.
        type: str
        default: 30min
      soakloop_nightly_on_freeze:
        description: Whether to keep an earlier night's freeze and skip tonight, or to stop it.
        type: str
        choices: [keep, stop]
        default: keep
      soakloop_nightly_freeze_days:
        description: For how many days a freeze is kept.
        type: int
        default: 3
      soakloop_nightly_cleanup:
        description: A shell command that removes what a stopped run left installed.
        type: str
      soakloop_nightly_runs_dir:
        description: The folder that gets a run directory each night.
        type: str
        default: /var/lib/soakloop/runs
      soakloop_nightly_keep_runs:
        description: How many earlier runs are kept beside tonight's.
        type: int
        default: 14
      soakloop_nightly_known_run:
        description: A run directory on the host to pass as --known.
        type: str
      soakloop_nightly_metrics_file:
        description: A file in node_exporter's textfile folder that gets each run's metrics.
        type: str
      soakloop_nightly_user:
        description: The user that runs the job. The default is soakloop_host_user.
        type: str
      soakloop_nightly_open_files:
        description: The job's limit on open files. The default is soakloop_host_open_files.
        type: int
