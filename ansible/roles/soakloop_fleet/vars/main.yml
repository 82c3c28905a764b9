---
soakloop_fleet_home: /var/lib/soakloop/{{ soakloop_fleet_plan.id }}
soakloop_fleet_index: "{{ soakloop_fleet_plan.hosts.index(inventory_hostname) + 1 }}"
soakloop_fleet_fetched_dir: "{{ soakloop_fleet_plan.results }}/shard-{{ soakloop_fleet_index }}-{{ inventory_hostname }}"
# Hosts cannot see each other's results during a task, but all can see this file on the controller.
soakloop_fleet_alarm: "{{ soakloop_fleet_plan.results }}/stopped-on-anomaly"
